"""What an asset should show: the live release's figures, or figures that a run built and did not publish."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from shap_assets.defs.figures import Figures
from shap_assets.defs.graph import Graph
from shap_assets.defs.metadata import Metadata, describe
from shap_assets.defs.records import CODE_VERSION, DATA_VERSION
from shap_assets.fingerprints import fingerprint
from shap_assets.graph.assets import Asset

STAMP = "shap_assets/stamp"  # a hash of all that a record shows
UNPUBLISHED = "shap_assets/unpublished"  # on figures that are not live: the release that was
FAILED = "shap_assets/failed"  # on those whose run failed
REPORTS_FILE = "reports_url"  # in the Dagster home: where `ui` serves the reports


@dataclass(frozen=True)
class View:
    graph: Graph
    asset: Asset
    figures: Figures
    report: str | None  # the report's address
    unpublished: str | None = None  # why these are not the figures in SQL
    live_id: str | None = None
    failed: bool = False

    @property
    def tags(self) -> dict[str, str]:
        version = self.figures.versions[self.asset.name]
        code = version.code or self.asset.code_version
        tags = {DATA_VERSION: version.data, CODE_VERSION: code}
        if self.unpublished:
            tags[UNPUBLISHED] = self.live_id or "nothing"
        if self.unpublished and self.live_id:
            tags[CODE_VERSION] = "not published"  # Dagster's one way to be told that a result is stale
        if self.failed:
            tags[FAILED] = "true"
        return tags | {STAMP: fingerprint(tags, self.figures.model_id, self.report, self.unpublished)}

    def metadata(self, keys: list[Any]) -> dict[Any, Metadata]:
        described = describe(
            self.asset, self.figures, self.graph.project, keys, None if self.unpublished else self.report
        )
        return {
            key: own | ({"unpublished": self.unpublished} if self.unpublished else {}) for key, own in described.items()
        }


def report_address(instance: dg.DagsterInstance, graph: Graph) -> str:
    """A browser follows no link from a web page to a file, so `ui` serves the report."""
    served = Path(instance.root_directory, REPORTS_FILE)
    path = graph.project.report_path
    return f"{served.read_text()}/{path.name}" if served.exists() else path.as_uri()


def view_of(
    graph: Graph, asset: Asset, report: str, live: Figures | None, built: Figures | None, failure: str | None = None
) -> View | None:
    """The live release's figures, unless a run has built others."""
    if built and asset.name in built.versions and not (live and live.holds(asset.name, built)):
        now = f"SQL shows release {live.release_id}, of model {live.model_id}" if live else "Nothing is live yet"
        reason = (
            f"These figures were not published: {failure}" if failure else f"These figures are not published. {now}"
        )
        return View(graph, asset, built, report, reason, live.release_id if live else None, failure is not None)
    return View(graph, asset, live, report) if live and asset.name in live.versions else None
