"""The Python front door. docs/python.md is the reference.

Each function imports what it needs, so that reading a release stays quick. `project` is a project file, by default
$SHAP_ASSETS_PROJECT or else ./shap_assets.toml. Progress goes to the logger "shap_assets".
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from shap_assets.book import Book, PathText
from shap_assets.errors import UserError
from shap_assets.settings.location import DEFAULT_FILE, Location, locate, project_file
from shap_assets.sql import scalar
from shap_assets.store.opening import open_release
from shap_assets.store.releases import Releases, is_duckdb_file

if TYPE_CHECKING:
    import pandas as pd

    from shap_assets.settings.target import TargetKind

log = logging.getLogger(__name__)
RELEASE_COLUMNS = ("release_id", "created_at", "n_policies", "n_excluded", "status")


def open(project: PathText | None = None) -> Book:
    """Open the live release of a project, or a published .duckdb file alone."""
    file = _file(project)
    if not is_duckdb_file(file):
        if file.suffix == ".duckdb":
            raise UserError(f"there is no database at {file}")
        place = locate(file)
        return Book(Releases(place).open(), place, place.file)
    db = open_release(file)
    folder = Path(project).expanduser().absolute().parent if project else file.parent  # not where a link leads
    return Book(db, Location(folder / DEFAULT_FILE, scalar(db, "SELECT project FROM release")), None)


def refresh(project: PathText | None = None) -> str:
    """Bring every table up to date and publish them. Returns the live release's id."""
    from shap_assets import refreshing
    from shap_assets.settings.loading import load_project

    return refreshing.refresh(load_project(_project_file(project)))


def releases(project: PathText | None = None) -> "pd.DataFrame":
    """List a project's releases, oldest first."""
    import pandas as pd

    return pd.DataFrame(release_records(project), columns=list(RELEASE_COLUMNS))


def release_records(project: PathText | None) -> list[dict[str, Any]]:
    stored = Releases(locate(_project_file(project)))
    live, records = stored.live(), []
    for release in stored.published():
        name = release["release_id"]
        status = "live" if name == live else "kept" if stored.file(name) else "history only"
        records.append({column: release.get(column) for column in RELEASE_COLUMNS} | {"status": status})
    return records


def rollback(project: PathText | None = None, release_id: str | None = None) -> str:
    """Put a release back, by default the one before the live one, until the inputs change. Returns its id."""
    from shap_assets import refreshing

    return refreshing.rollback(locate(_project_file(project)), release_id)


def lift_rollback(project: PathText | None = None) -> bool:
    """Let the next refresh publish again. Returns whether a rollback was being held."""
    from shap_assets import refreshing

    return refreshing.lift(locate(_project_file(project)))


def demo(folder: PathText = "demo") -> Path:
    """Write a synthetic property portfolio and refresh it. Returns its project file."""
    from shap_assets.onboarding.demo import write_demo

    file = write_demo(Path(folder).expanduser())
    refresh(file)
    return file


def init(
    file: PathText | None = None,
    project: PathText | None = None,
    *,
    kind: "TargetKind | None" = None,
    premium: str | None = None,
    limit: str | None = None,
    claims: str | None = None,
    exposure: str | None = None,
    amount: str | None = None,
    period: str | None = None,
    id: str | Sequence[str] | None = None,
    term: str | Sequence[str] | None = None,
    claims_file: PathText | None = None,
    url_env: str | None = None,
    query: str | None = None,
    sheet: str | None = None,
    table: str | None = None,
    encoding: str | None = None,
    exposure_unit: Literal["years", "months", "weeks", "days"] | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
) -> Path:
    """Draft a commented project file from a policy file or a query, and return it. Each keyword overrides a guess."""
    given = dict(locals())
    from shap_assets.onboarding.draft import write_draft
    from shap_assets.settings.target import TARGET_KEYS

    if kind is not None and kind not in TARGET_KEYS:
        raise UserError(f"kind must be one of {', '.join(TARGET_KEYS)}, not {kind!r}")
    options = {key: value for key, value in given.items() if value is not None}
    for key in options.keys() & {"file", "project", "claims_file"}:
        options[key] = str(Path(options[key]).expanduser())
    for key in options.keys() & {"id", "term"}:
        options[key] = [options[key]] if isinstance(options[key], str) else list(options[key])
    log.info("%s", write_draft(options.get("file"), options.get("project"), options))
    return _file(project)


def _file(project: PathText | None) -> Path:
    return project_file(Path(project).expanduser() if project else None)


def _project_file(project: PathText | None) -> Path:
    file = _file(project)
    if is_duckdb_file(file):
        raise UserError(f"{project or file} is a database, which can only be read: give the project file")
    return file
