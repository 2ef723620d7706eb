"""Store a step's result as a description in JSON, beside a file for each table, array or run of bytes.

The description holds a hash of each file's content, and of each column's, so it identifies the result.
"""

import hashlib
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.fingerprints import fingerprint

BATCH_ROWS = 2**20


class _ColumnHash:
    """A hash of a column's values that does not depend on how they are cut into batches."""

    def __init__(self, field: pa.Field) -> None:
        self.type = field.type
        self.rows = 0
        self.gaps, self.lengths, self.values = (hashlib.sha256() for _ in range(3))
        self.parts = [_ColumnHash(part) for part in field.type] if pa.types.is_struct(field.type) else []

    def update(self, column: pa.Array) -> None:
        if column.null_count:
            places = np.flatnonzero(column.is_null().to_numpy(zero_copy_only=False)) + self.rows
            self.gaps.update(places.tobytes())
        self.rows += len(column)
        filled = column.drop_null() if column.null_count else column
        if len(filled) == 0:
            return
        if self.parts:
            for own, part in zip(self.parts, filled.flatten(), strict=True):
                own.update(part)
        elif pa.types.is_string(self.type) or pa.types.is_binary(self.type):
            offsets = np.frombuffer(filled.buffers()[1], np.int32, len(filled) + 1, 4 * filled.offset)
            self.lengths.update(pc.binary_length(filled).to_numpy())
            self.values.update(filled.buffers()[2][offsets[0] : offsets[-1]])
        elif pa.types.is_boolean(self.type):
            self.values.update(filled.to_numpy(zero_copy_only=False))
        elif pa.types.is_primitive(self.type) or pa.types.is_decimal(self.type):
            width = self.type.byte_width
            self.values.update(filled.buffers()[1].slice(width * filled.offset, width * len(filled)))
        else:
            self.values.update("".join(f"{value!r}," for value in filled.to_pylist()).encode())

    def __str__(self) -> str:
        hashes = [part.hexdigest() for part in (self.gaps, self.lengths, self.values)]
        return fingerprint(str(self.type), hashes, list(map(str, self.parts)))


def _write_table(table: pa.Table | pa.RecordBatchReader, folder: Path) -> dict[str, Any]:
    """A step may return a reader in place of a table, which is then never whole in memory."""
    batches = table.to_reader(BATCH_ROWS) if isinstance(table, pa.Table) else table
    hashes, rows = [_ColumnHash(field) for field in batches.schema], 0
    with pa.ipc.new_file(str(folder / "incoming"), batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += len(batch)
            for own, column in zip(hashes, batch.columns, strict=True):
                own.update(column)
    node = {"is": "table", "rows": rows, "columns": dict(zip(batches.schema.names, map(str, hashes), strict=True))}
    (folder / "incoming").replace(folder / fingerprint(node))
    return node


def write(value: Any, folder: Path) -> Any:
    """Save the files that `value` needs, and return its description."""
    if isinstance(value, pa.Table | pa.RecordBatchReader):
        return _write_table(value, folder)
    if isinstance(value, np.ndarray):
        return {"is": "array", "dtype": value.dtype.str, "shape": value.shape, "data": write(value.tobytes(), folder)}
    if isinstance(value, bytes):
        (folder / fingerprint(value)).write_bytes(value)
        return {"is": "bytes", "file": fingerprint(value)}
    if is_dataclass(value):
        own = {field.name: write(getattr(value, field.name), folder) for field in fields(value)}
        return {"is": "record", "module": type(value).__module__, "class": type(value).__name__, "fields": own}
    if isinstance(value, dict):
        return {"is": "dict", "items": [[write(key, folder), write(item, folder)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"is": "tuple", "items": [write(item, folder) for item in value]}
    if isinstance(value, list):
        return [write(item, folder) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def read(node: Any, folder: Path) -> Any:
    """Rebuild a value from its description. Tables are mapped from their files, not copied."""
    if isinstance(node, list):
        return [read(item, folder) for item in node]
    if not isinstance(node, dict):
        return node
    match node["is"]:
        case "table":
            return pa.ipc.open_file(pa.memory_map(str(folder / fingerprint(node)))).read_all()
        case "array":
            return np.frombuffer(bytearray(read(node["data"], folder)), node["dtype"]).reshape(node["shape"])
        case "bytes":
            return (folder / node["file"]).read_bytes()
        case "dict":
            return {read(key, folder): read(item, folder) for key, item in node["items"]}
        case "tuple":
            return tuple(read(node["items"], folder))
    return _record(node["module"], node["class"])(**{name: read(own, folder) for name, own in node["fields"].items()})


def _record(module: str, name: str) -> Any:
    """Unlike a pickle, a description can call nothing but a dataclass of ours."""
    found = getattr(import_module(module), name) if module.startswith("shap_assets.") else None
    if not is_dataclass(found):
        raise TypeError(f"{module}.{name} is not a result that a step can return")
    return found
