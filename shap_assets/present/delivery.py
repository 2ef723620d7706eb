"""What follows a release: its report, and its MLflow run. Each is made once."""

import logging

from shap_assets.errors import UserError
from shap_assets.settings.location import Location
from shap_assets.settings.project import Project
from shap_assets.store.files import sealed, write_output
from shap_assets.store.releases import Releases

log = logging.getLogger(__name__)


def has_report(project: Location, release_id: str | None) -> bool:
    """Whether the project's report is on this release."""
    if not project.report_path.is_file():
        return False
    with project.report_path.open("rb") as page:
        return f'content="{release_id}"'.encode() in page.read(1000)


def write_report(project: Location) -> None:
    releases, path = Releases(project), project.report_path
    if has_report(project, releases.live()):
        return
    from shap_assets.present.report import render_report

    with releases.open() as db:
        content = sealed(render_report(db).encode())
    try:
        write_output(project.state, path, content)
    except UserError:
        raise UserError(
            f"the database is published, but {path} is not as shap-assets wrote it: move it, and refresh"
        ) from None
    log.info("Wrote %s", path)


def deliver(project: Project) -> None:
    write_report(project.location)
    releases, logged = Releases(project.location), project.location.state / "logged"
    if project.mlflow.on_refresh and not (logged.exists() and logged.read_text() == releases.live()):
        from shap_assets.present.tracking import log_to

        with releases.open() as db:
            log.info("Logged to MLflow run %s", log_to(db, project.location, project.mlflow, "all"))
        logged.write_text(str(releases.live()))
