"""Keep Dagster's record of each asset and partition true.

One shows the live release's figures, or it shows figures that a run built and did not publish, and is marked stale.
Each record carries a stamp of what it shows, so only those that are wrong are made again.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData

from shap_assets.defs.figures import Figures
from shap_assets.defs.graph import Graph
from shap_assets.defs.metadata import Metadata, describe
from shap_assets.fingerprints import fingerprint
from shap_assets.graph.assets import Asset

STAMP, UNPUBLISHED, FAILED = "shap_assets/stamp", "shap_assets/unpublished", "shap_assets/failed"
DATA_VERSION, CODE_VERSION = "dagster/data_version", "dagster/code_version"
REPORTS_FILE = "reports_url"  # in the Dagster home: where `ui` serves the reports
PAGE = 500


class Record(NamedTuple):
    storage_id: int
    tags: dict[str, str]


@dataclass(frozen=True)
class View:
    """What an asset should show."""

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


def latest(instance: dg.DagsterInstance, key: dg.AssetKey, partitions: list[Any]) -> dict[Any, Record]:
    """The last record of each of these partitions, or of the partition None."""
    found: dict[Any, Record] = {}
    while missing := [partition for partition in partitions if partition not in found][:PAGE]:
        wanted = dg.AssetRecordsFilter(key, asset_partitions=None if missing == [None] else missing)
        records = instance.fetch_materializations(wanted, limit=len(missing)).records
        for record in records:
            assert record.asset_materialization is not None
            own = Record(record.storage_id, dict(record.asset_materialization.tags or {}))
            found.setdefault(record.partition_key if missing != [None] else None, own)
        if len(records) < len(missing):  # the rest have none
            partitions = [partition for partition in partitions if partition not in set(missing)]
    return found


def record(
    instance: dg.DagsterInstance,
    graph: Graph,
    live: Figures | None,
    built: Figures | None = None,
    failure: str | None = None,
    settled: bool = False,
    seconds: float = float("inf"),
) -> bool:
    """Put right whatever Dagster shows wrongly, in at most about `seconds`. Returns whether all is done.

    Unpublished figures from earlier runs stay, unless the live release has changed or is `settled` as the one to keep.
    """
    deadline, report = time.monotonic() + seconds, report_address(instance, graph)
    shown = {key: latest(instance, key, [None]) for key in graph.deps}
    for asset in graph.assets.values():
        key, view = graph.key(asset.name), view_of(graph, asset, report, live, built, failure)
        partitions = _partitions(instance, graph, view.figures) if view and asset.by_group else [None]
        shown[key] = own = latest(instance, key, partitions)
        if view is None:
            continue
        inputs = {other: shown[other] for other in graph.upstream(asset)}
        decided = settled or bool(built and asset.name in built.versions)
        tags = view.tags
        wrong = [at for at in partitions if _is_wrong(own.get(at), tags, inputs, at, live, decided, asset)]
        for partition, metadata in view.metadata(wrong).items() if wrong else ():
            if time.monotonic() > deadline:
                return False
            provenance = _provenance(inputs, partition)
            before = own.get(partition)
            if before and not asset.upstream and before.tags.get(DATA_VERSION) == tags[DATA_VERSION]:
                provenance = before.tags  # the source was not read again, whatever a team's assets have done since
            event = dg.AssetMaterialization(key, partition=partition, metadata=metadata, tags=_over(provenance, tags))
            instance.report_runless_asset_event(event)
        if wrong:
            own |= latest(instance, key, wrong)
            _record_checks(instance, key, view)
    return True


def _over(provenance: dict[str, str], tags: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in provenance.items() if name.startswith("dagster/input_")} | tags


def _partitions(instance: dg.DagsterInstance, graph: Graph, figures: Figures) -> list[Any]:
    keys = figures.groups
    known = set(instance.get_dynamic_partitions(graph.partitions_name))
    if set(keys) - known:
        instance.add_dynamic_partitions(graph.partitions_name, [key for key in keys if key not in known])
    return keys


def _input(records: dict[Any, Record], partition: str | None) -> Record | None:
    """The record of an upstream asset that a partition reads: that of the same partition, else the newest."""
    return records.get(partition) or max(records.values(), default=None, key=lambda own: own.storage_id)


def _provenance(inputs: dict[dg.AssetKey, dict[Any, Record]], partition: str | None) -> dict[str, str]:
    """The tags from which Dagster works out whether a record is behind its inputs."""
    tags = {}
    for key, records in inputs.items():
        own = _input(records, partition)
        tags[f"dagster/input_data_version/{key.to_user_string()}"] = (
            own.tags.get(DATA_VERSION, "INITIAL") if own else "INITIAL"
        )
        tags[f"dagster/input_event_pointer/{key.to_user_string()}"] = str(own.storage_id) if own else "NULL"
    return tags


def _is_wrong(
    shown: Record | None,
    wanted: dict[str, str],
    inputs: dict[dg.AssetKey, dict[Any, Record]],
    partition: str | None,
    live: Figures | None,
    decided: bool,
    asset: Asset,
) -> bool:
    if shown is None:
        return True
    if shown.tags.get(STAMP) != wanted[STAMP]:
        awaits_publishing = live is not None and shown.tags.get(UNPUBLISHED) == live.release_id
        return decided or not awaits_publishing
    for key, records in inputs.items() if asset.upstream else ():
        upstream = _input(records, partition)
        if upstream is None or (UNPUBLISHED in upstream.tags and UNPUBLISHED not in wanted):
            continue  # then it is behind in truth
        if None in records:
            behind = shown.tags.get(f"dagster/input_data_version/{key.to_user_string()}") != upstream.tags.get(
                DATA_VERSION
            )
        else:
            behind = shown.storage_id < upstream.storage_id
        if behind:
            return True
    return False


def _record_checks(instance: dg.DagsterInstance, key: dg.AssetKey, view: View) -> None:
    """A new record of an asset hides the checks on the one before, so they are given again."""
    verdicts = {name: view.figures.verdicts[name] for name in view.asset.checks if name in view.figures.verdicts}
    for newest in instance.fetch_materializations(key, limit=1).records if verdicts else ():
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=newest.storage_id, run_id=newest.run_id, timestamp=newest.timestamp
        )
        for name, verdict in verdicts.items():
            blocking = view.asset.checks[name][1]
            evaluation = dg.AssetCheckEvaluation(
                key,
                name,
                bool(verdict.passed),
                {} if verdict.value is None else {"value": verdict.value},
                target,
                dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
                verdict.message,
            )
            instance.report_runless_asset_event(evaluation)
