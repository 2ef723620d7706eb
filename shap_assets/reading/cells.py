"""Bring whatever a source stores to a few plain types, and lose nothing on the way.

A stored number is never parsed from text, where 1.234 could mean 1234. An id never passes through a float that
cannot hold it. A column that needs both therefore has the type MIXED: every cell as text, beside its number if it
was stored as one.
"""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError
from shap_assets.reading.values import is_number, strings

MIXED = pa.struct({"text": pa.string(), "number": pa.float64()})
EXACT_DIGITS = 15  # a float64 gives back any decimal of this length
_BLOCK = 2**14  # values whose working stays in the processor's cache
FETCHED_AT_ONCE = 20_000  # rows that are held as Python objects


def mixed(text: Any, number: Any) -> pa.ChunkedArray:
    return pa.chunked_array(pa.table({"text": text, "number": number}).to_struct_array().chunks, MIXED)


def shown(column: Any) -> Any:
    """The column, with text standing for any that is MIXED."""
    return pc.struct_field(column, "text") if column.type == MIXED else column


def stored_numbers(column: Any) -> Any:
    """The numbers of a MIXED column, or None for any other."""
    return pc.struct_field(column, "number") if column.type == MIXED else None


def plain(column: pa.ChunkedArray, timezone: str) -> pa.ChunkedArray:
    """Give integers, float64, booleans, dates, local times, text or MIXED. Lists and structures stay as they are."""
    kind, types = column.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        return _each(column, lambda value: str(UUID(bytes=value))) if kind == pa.uuid() else plain(column, timezone)
    if types.is_dictionary(kind):
        return plain(column.cast(kind.value_type), timezone)
    if types.is_decimal(kind):
        return from_decimals(column.cast(pa.string()))
    if types.is_floating(kind) and kind != pa.float64():
        return pa.chunked_array([_widened(chunk.cast(pa.float32())) for chunk in column.chunks], pa.float64())
    if types.is_timestamp(kind) and kind.tz:
        return pc.local_timestamp(column.cast(pa.timestamp(kind.unit, timezone)))
    if "binary" in str(kind) and not types.is_nested(kind):
        return _from_bytes(column)
    if types.is_duration(kind):  # in words, as its count of microseconds would pass for a number
        return _each(column, str)
    if types.is_interval(kind):
        return _each(column, lambda span: f"{span.months} months {span.days} days {span.nanoseconds / 1e9:g} seconds")
    if is_number(column) or types.is_boolean(kind) or is_dated(column) or types.is_nested(kind):
        return column
    return column.cast(pa.string())


def is_dated(column: Any) -> bool:
    return pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)


def _each(column: Any, to_text: Any) -> pa.ChunkedArray:
    return pa.chunked_array([[None if cell is None else to_text(cell) for cell in column.to_pylist()]], pa.string())


def _from_bytes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Some writers store text as bytes. Other bytes, such as keys, are written in hexadecimal."""
    column = column.cast(pa.binary())
    try:
        text = column.cast(pa.string())
    except pa.ArrowInvalid:
        return _each(column, bytes.hex)
    return _each(column, bytes.hex) if pc.any(pc.match_substring_regex(text, r"[\x00-\x08\x0e-\x1f]")).as_py() else text


def from_decimals(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read decimals from their digits, which gives the nearest float. Arrow's own cast can miss it."""
    number = text.cast(pa.float64())
    if (pc.max(pc.binary_length(text)).as_py() or 0) <= EXACT_DIGITS:
        return number
    digits = pc.if_else(pc.match_substring(text, "."), pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), "."), text)
    in_full = pc.ascii_is_decimal(pc.replace_substring(pc.ascii_ltrim(text, "-"), ".", ""))  # unlike 0E-10 or NaN
    return mixed(digits if pc.all(in_full).as_py() else pc.if_else(in_full, digits, strings(number)), number)


# A float32 with exponent bits e is 2^(e − 150) from its neighbours. This is the finest power of ten that is coarser.
_PLACES = 10.0 ** np.clip(np.floor((150 - np.arange(512) % 256) * np.log10(2)), 0, 22)


def _widened(narrow: pa.Array) -> pa.Array:
    """Turn the float32 nearest to 0.03 into 0.03, not 0.029999999. It still rounds to the same float32."""
    wide = np.empty(len(narrow))
    for start in range(0, len(narrow), _BLOCK):
        x = narrow[start : start + _BLOCK].to_numpy(zero_copy_only=False)
        places = _PLACES.take(x.view(np.uint32) >> 23)
        rounded = np.rint(x * places) / places
        wide[start : start + _BLOCK] = np.where(rounded.astype(np.float32) == x, rounded, x)
    return pa.array(wide, from_pandas=True)


def _alike(parts: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """Give parts of one column a type that holds them all."""
    filled = [part for part in parts if part.null_count < len(part)] or parts[:1]
    parts = [p if p.null_count < len(p) else pa.chunked_array([pa.nulls(len(p), filled[0].type)]) for p in parts]
    if len({part.type for part in parts}) == 1:
        return parts
    parts = [plain(part, "UTC") for part in parts]
    if all(map(is_number, parts)):
        try:
            return [part.cast(pa.float64()) for part in parts]
        except pa.ArrowInvalid:  # an integer too long for it
            pass
    if not any(is_number(part) or part.type == MIXED for part in parts):
        return [strings(part) for part in parts]

    def numbers(part: Any) -> Any:
        return part.cast(pa.float64(), safe=False) if is_number(part) else pa.nulls(len(part), pa.float64())

    return [part if part.type == MIXED else mixed(strings(part), numbers(part)) for part in parts]


def concatenated(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    parts = _alike(parts)
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def stacked(tables: list[pa.Table], label: str) -> pa.Table:
    names = tables[0].column_names
    if any(sorted(table.column_names) != sorted(names) for table in tables):
        raise UserError(f"the files at {label} must have the same columns")
    return pa.table({name: concatenated([table[name] for table in tables]) for name in names})


def from_python(cells: Sequence[Any], timezone: str = "UTC") -> pa.ChunkedArray:
    """Make a column of a workbook's or a database driver's values, whose types may differ from row to row."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) > 1:
        places = [[at for at, cell in enumerate(cells) if type(cell) is kind] for kind in kinds]
        parts = [from_python([cells[at] for at in own], timezone) for own in places]
        position = np.full(len(cells), -1)
        position[np.concatenate(places)] = np.arange(sum(map(len, places)))
        return concatenated(parts).take(pa.array(position, mask=position < 0))
    if kinds <= {str, bytes, bool, int, float, date, datetime}:
        try:
            column = pa.chunked_array([pa.array(cells)])
            return column if kinds == {bytes} else plain(column, timezone)  # only all the rows tell what bytes are
        except OverflowError:
            kinds = {Decimal}
    text = pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())
    return from_decimals(text) if kinds == {Decimal} else text


def from_batches(names: list[str], batches: Iterable[Sequence[Sequence[Any]]], timezone: str) -> pa.Table:
    """Collect a database's rows as they arrive."""
    parts = [[from_python([])] for _ in names]
    for batch in batches:
        for own, cells in zip(parts, zip(*batch, strict=True), strict=True):
            own.append(from_python(cells, timezone))
    return pa.table([plain(concatenated(own), timezone) for own in parts], names)
