"""Dagster's SQLite event log, in the same files, made quick for recording many partitions.

The stock log builds a new engine and connection for every statement: 25 ms an event.
"""

import os
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import SqliteEventLogStorage

BUSY_SECONDS = 30
OPEN_FILES = 16  # each run has its own


def settings(home: Path) -> dict[str, Any]:
    """The part of dagster.yaml that chooses this log."""
    config = {"base_dir": str(home / "history" / "runs")}
    return {"event_log_storage": {"module": __name__, "class": QuickEventLog.__name__, "config": config}}


def open_instance(home: Path) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides=settings(home)))


class QuickEventLog(SqliteEventLogStorage):
    """Keeps its files open."""

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> QuickEventLog:
        return cls(inst_data=inst_data, **config_value)

    def store_event(self, event: dg.EventLogEntry) -> None:
        """The UI follows a run by its file's time of change, and writing to an open one changes only its -wal."""
        super().store_event(event)
        os.utime(self.path_for_shard(event.run_id))

    def _connect(self, shard: str) -> AbstractContextManager[sqlalchemy.Connection]:  # type: ignore[override]
        return self._engine(shard).begin()

    @lru_cache(maxsize=OPEN_FILES)  # noqa: B019
    def _engine(self, shard: str) -> sqlalchemy.Engine:
        with super()._connect(shard):  # makes the tables
            engine = sqlalchemy.create_engine(self.conn_string_for_shard(shard), connect_args={"timeout": BUSY_SECONDS})
        # A record lost to a power cut is made again by the next refresh or tick, so a commit need not wait.
        sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = NORMAL"))
        return engine

    @cache  # noqa: B019
    def has_table(self, table_name: str) -> bool:
        return super().has_table(table_name)
