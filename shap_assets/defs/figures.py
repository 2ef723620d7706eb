"""What Dagster is shown: the figures of the live release, or of assets that a run has built and not published."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from shap_assets import sql
from shap_assets.graph.assets import DATABASE, REPORT, SHARP_CHANGES
from shap_assets.present.delivery import has_report
from shap_assets.store.database import insert
from shap_assets.store.opening import Unreadable
from shap_assets.store.releases import Releases
from shap_assets.store.schema import TABLES
from shap_assets.verdict import Verdict

if TYPE_CHECKING:
    from shap_assets.graph.refresh import Refresh

# Format 1 stored no versions, so its id stands for each of the assets that it had.
FORMAT_1_ASSETS = "source policies peer_groups model refits shap_values importance breakdowns relativities tariff"


class Version(NamedTuple):
    data: str
    code: str | None  # None for the present one
    facts: dict[str, Any]


@dataclass(frozen=True)
class Figures:
    db: sql.Connection  # has the assets' tables
    versions: dict[str, Version]
    verdicts: dict[str, Verdict]
    model_id: str | None
    release_id: str | None = None

    @property
    def groups(self) -> list[str]:
        return [key for (key,) in self.db.execute("SELECT peer_group FROM __groups ORDER BY grp").fetchall()]

    def holds(self, asset: str, other: Figures) -> bool:
        return asset in self.versions and self.versions[asset].data == other.versions[asset].data


@contextmanager
def live_figures(releases: Releases) -> Iterator[Figures | None]:
    try:
        db = releases.open() if releases.live() else None
    except Unreadable:
        db = None
    if db is None:
        yield None
        return
    with db:
        (release,) = sql.records(db, "FROM release")
        stored = db.execute("SELECT asset, data_version, code_version, facts FROM __assets").fetchall()
        versions = {asset: Version(data, code, json.loads(facts)) for asset, data, code, facts in stored}
        if not versions:
            versions = dict.fromkeys(FORMAT_1_ASSETS.split(), Version(release["release_id"], "format 1", {}))
            versions["policies"] = versions["policies"]._replace(facts={"rows": release["n_policies"]})
        versions[DATABASE] = Version(release["release_id"], None, {})
        if has_report(releases.project, release["release_id"]):
            versions[REPORT] = versions[DATABASE]
        checks = db.execute("SELECT name, passed, value, message FROM checks").fetchall()
        verdicts = {name: Verdict(*found) for name, *found in checks} | {SHARP_CHANGES: sharp_changes(db)}
        yield Figures(db, versions, verdicts, release["model_id"], release["release_id"])


def sharp_changes(db: sql.Connection) -> Verdict:
    changes = [message for (message,) in db.execute("SELECT message FROM changes").fetchall()]
    return Verdict(not changes, len(changes), "; ".join(changes) or "Nothing moved sharply")


@contextmanager
def built_figures(refresh: Refresh, assets: list[str]) -> Iterator[Figures]:
    """The figures of these assets, which the refresh has built."""
    with sql.connect() as db:
        contents = {name: rows for asset in assets for name, rows in refresh.contents(asset).items()}
        if refresh.portfolio.groups.name in refresh.run.entries:
            contents["__groups"] = refresh.groups.groups
        for name, rows in contents.items():
            if not TABLES[name].view and name not in ("__membership", "__levels"):
                db.execute(f"CREATE TABLE {name} {TABLES[name].definition}")
                insert(db, name, rows)
        versions = {asset: Version(refresh.data_version(asset), None, refresh.facts(asset)) for asset in assets}
        checks = [name for asset in assets for name in refresh.assets[asset].checks if name in refresh.run.entries]
        model_id = refresh.facts("model")["model_id"] if refresh.has_built("model") else None
        yield Figures(db, versions, {name: refresh.verdict(name) for name in checks}, model_id)
