"""Keep Dagster's partitions in step with the peer groups."""

from collections.abc import Collection

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

from shap_assets.defs.graph import Graph

_WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def runs_are_pending(instance: dg.DagsterInstance, graph: Graph) -> bool:
    """Whether a run or backfill of this project is still to come. One that has started holds its lock instead."""
    ours = set(map(graph.key, graph.assets))
    runs = instance.get_runs(dg.RunsFilter(statuses=_WAITING))
    backfills = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
    selections = [own.asset_selection or () for own in [*runs, *backfills]]  # type: ignore[attr-defined]
    return any(run.job_name == graph.job_name for run in runs) or any(ours & set(keys) for keys in selections)


def sync(instance: dg.DagsterInstance, graph: Graph, keys: Collection[str]) -> bool:
    """Add new groups, and remove vanished ones if no run could need them. Returns whether all is in step."""
    known = set(instance.get_dynamic_partitions(graph.partitions_name))
    instance.add_dynamic_partitions(graph.partitions_name, [key for key in keys if key not in known])
    vanished = known - set(keys)
    if vanished and runs_are_pending(instance, graph):
        return False
    for key in vanished:
        instance.delete_dynamic_partition(graph.partitions_name, key)
    return True


def whole_range(instance: dg.DagsterInstance, graph: Graph) -> dict[str, str]:
    """The tags that make one run cover every partition."""
    keys = instance.get_dynamic_partitions(graph.partitions_name)
    return {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
