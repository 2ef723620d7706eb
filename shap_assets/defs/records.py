"""Dagster's records of materialisations, and the tags from which it works out what is stale."""

from typing import Any, NamedTuple

import dagster as dg

DATA_VERSION, CODE_VERSION = "dagster/data_version", "dagster/code_version"
_INPUT_VERSION, _INPUT_POINTER = "dagster/input_data_version/", "dagster/input_event_pointer/"
_PAGE = 500


class Record(NamedTuple):
    storage_id: int
    tags: dict[str, str]


type Records = dict[Any, Record]  # by partition key, or under None for an asset with no partitions


def latest(instance: dg.DagsterInstance, key: dg.AssetKey, partitions: list[Any]) -> Records:
    """The last record of each of these partitions that has one. That of None is the asset's last of all."""
    found: Records = {}
    waiting = partitions
    while waiting:
        page, waiting = waiting[:_PAGE], waiting[_PAGE:]
        whole = page == [None]
        wanted = dg.AssetRecordsFilter(key, asset_partitions=None if whole else page)
        records = instance.fetch_materializations(wanted, limit=len(page)).records
        for record in records:
            assert record.asset_materialization is not None
            own = Record(record.storage_id, dict(record.asset_materialization.tags or {}))
            found.setdefault(None if whole else record.partition_key, own)
        if len(records) == len(page):  # some partitions' older records may have crowded others out
            waiting = [partition for partition in page if partition not in found] + waiting
    return found


def input_record(records: Records, partition: str | None) -> Record | None:
    """The record of an upstream asset that a partition reads: that of the same partition, else the newest."""
    return records.get(partition) or max(records.values(), default=None, key=lambda own: own.storage_id)


def provenance(inputs: dict[dg.AssetKey, Records], partition: str | None) -> dict[str, str]:
    """The tags that say that a new record was made from the last of each of its inputs."""
    tags = {}
    for key, records in inputs.items():
        own = input_record(records, partition)
        tags[_INPUT_VERSION + key.to_user_string()] = own.tags.get(DATA_VERSION, "INITIAL") if own else "INITIAL"
        tags[_INPUT_POINTER + key.to_user_string()] = str(own.storage_id) if own else "NULL"
    return tags


def provenance_of(record: Record) -> dict[str, str]:
    return {name: value for name, value in record.tags.items() if name.startswith((_INPUT_VERSION, _INPUT_POINTER))}


def is_behind(record: Record, key: dg.AssetKey, upstream: Record, partitioned: bool) -> bool:
    """Whether Dagster could take `record` to be older than its input. It judges partitions by their order."""
    if partitioned:
        return record.storage_id < upstream.storage_id
    return record.tags.get(_INPUT_VERSION + key.to_user_string()) != upstream.tags.get(DATA_VERSION)
