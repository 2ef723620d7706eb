"""Dagster's SQLite event log, in the same files, made quick for recording many partitions.

The stock log builds a new engine and connection for every statement: 25 ms an event.
"""

from contextlib import AbstractContextManager
from functools import cache, cached_property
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
    """Keeps each of its files open."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "PooledEventLog":
        return cls(inst_data=inst_data, **config_value)

    @cached_property
    def _engines(self) -> dict[str, sqlalchemy.Engine]:
        return {}

    def _connect(self, shard: str) -> AbstractContextManager[sqlalchemy.Connection]:  # type: ignore[override]
        if shard not in self._engines:
            with super()._connect(shard):  # makes the tables
                options = {"timeout": BUSY_SECONDS}
                engine = sqlalchemy.create_engine(self.conn_string_for_shard(shard), connect_args=options)
            # A record lost to a power cut is made again by the next refresh or tick, so a commit need not wait.
            sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = NORMAL"))
            self._engines[shard] = engine
        return self._engines[shard].begin()

    @cache  # noqa: B019
    def has_table(self, table_name: str) -> bool:
        return super().has_table(table_name)

    def dispose(self) -> None:
        for engine in self._engines.values():
            engine.dispose()
        super().dispose()
