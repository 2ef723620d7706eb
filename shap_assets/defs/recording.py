"""Keep Dagster's record of each asset and partition true, making again only those that are wrong."""

import time
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData

from shap_assets.defs.figures import Figures
from shap_assets.defs.graph import Graph
from shap_assets.defs.records import (
    DATA_VERSION,
    Record,
    Records,
    input_record,
    is_behind,
    latest,
    provenance,
    provenance_of,
)
from shap_assets.defs.views import STAMP, UNPUBLISHED, View, report_address, view_of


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
        shown[key] = records = latest(instance, key, partitions)
        if view is None:
            continue
        inputs, tags = {other: shown[other] for other in graph.upstream(asset)}, view.tags
        # A team's own assets may be ahead of the source in truth.
        our_inputs = inputs if asset.upstream else {}
        wrong = [at for at in partitions if not _is_right(records.get(at), tags, our_inputs, at)]
        if live and not settled and not (built and asset.name in built.versions):
            wrong = [at for at in wrong if at not in records or records[at].tags.get(UNPUBLISHED) != live.release_id]
        if not wrong:
            continue
        for partition, metadata in view.metadata(wrong).items():
            if time.monotonic() > deadline:
                return False
            before = records.get(partition)
            same_source = not asset.upstream and before and before.tags.get(DATA_VERSION) == tags[DATA_VERSION]
            origin = provenance_of(before) if before and same_source else provenance(inputs, partition)
            event = dg.AssetMaterialization(key, partition=partition, metadata=metadata, tags=origin | tags)
            instance.report_runless_asset_event(event)
        records |= latest(instance, key, wrong)
        _record_checks(instance, key, view)
    return True


def _partitions(instance: dg.DagsterInstance, graph: Graph, figures: Figures) -> list[Any]:
    keys = figures.groups
    known = set(instance.get_dynamic_partitions(graph.partitions_name))
    if set(keys) - known:
        instance.add_dynamic_partitions(graph.partitions_name, [key for key in keys if key not in known])
    return keys


def _is_right(
    shown: Record | None, wanted: dict[str, str], inputs: dict[dg.AssetKey, Records], partition: str | None
) -> bool:
    if shown is None or shown.tags.get(STAMP) != wanted[STAMP]:
        return False
    for key, records in inputs.items():
        upstream = input_record(records, partition)
        if upstream is None or (UNPUBLISHED in upstream.tags and UNPUBLISHED not in wanted):
            continue  # live figures are truly behind an unpublished input
        if is_behind(shown, key, upstream, partitioned=None not in records):
            return False
    return True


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
