"""Keep Dagster's partitions in step with the peer groups in the data."""

from collections.abc import Collection

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

from shap_assets.defs.graph import Graph

_WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def runs_are_pending(instance: dg.DagsterInstance) -> bool:
    """Whether a run or backfill is still to come. One that has started holds the project's lock instead."""
    backfills = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]), limit=1)
    return bool(backfills or instance.get_runs(dg.RunsFilter(statuses=_WAITING), limit=1))


def sync(instance: dg.DagsterInstance, graph: Graph, keys: Collection[str]) -> bool:
    """Add new groups, and remove vanished ones if no run could need them. Returns whether all is in step."""
    known = set(instance.get_dynamic_partitions(graph.partitions_name))
    instance.add_dynamic_partitions(graph.partitions_name, [key for key in keys if key not in known])
    if (vanished := known - set(keys)) and runs_are_pending(instance):
        return False
    for key in vanished:
        instance.delete_dynamic_partition(graph.partitions_name, key)
    return True


def whole_range(instance: dg.DagsterInstance, graph: Graph) -> dict[str, str]:
    """The tags that make one run cover every partition."""
    keys = instance.get_dynamic_partitions(graph.partitions_name)
    return {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}
