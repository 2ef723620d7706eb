"""Dagster's SQLite event log, in the same files, made quick for a run with many partitions.

The stock log builds a new engine and connection for every statement: 0.13 s a peer group.
"""

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import SqliteEventLogStorage

BUSY_SECONDS = 30


def open_instance(home: Path) -> dg.DagsterInstance:
    log = {"module": __name__, "class": PooledEventLog.__name__, "config": {"base_dir": str(home / "history" / "runs")}}
    return dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides={"event_log_storage": log}))


class PooledEventLog(SqliteEventLogStorage):
    """Keeps the cross-run index open. A run's own file is still closed after each event, which wakes the UI."""

    supports_partition_subset_in_asset_materialization_planned_events = True  # one event an asset, not a partition

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PooledEventLog":
        return cls(inst_data=inst_data, **config_value)

    @cached_property
    def _index(self) -> sqlalchemy.Engine:
        return sqlalchemy.create_engine(self.conn_string_for_shard("index"), connect_args={"timeout": BUSY_SECONDS})

    def index_connection(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return self._index.begin()

    def has_table(self, table_name: str) -> bool:
        return sqlalchemy.inspect(self._index).has_table(table_name)

    def dispose(self) -> None:
        self._index.dispose()
        super().dispose()
