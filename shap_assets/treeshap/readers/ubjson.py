"""Decode the binary JSON in which XGBoost saves models.

Arrays stay NumPy views. Text JSON would take longer than explaining 10,000 rows.
"""

from struct import Struct
from typing import Any

import numpy as np

_FORMATS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBERS = {ord(marker): Struct(">" + code) for marker, code in _FORMATS.items()}
_DTYPES = {ord(marker): np.dtype(">" + code) for marker, code in _FORMATS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _OBJECT_END, _ARRAY, _TYPED, _STRING = b"{}[$S"
_length = _NUMBERS[ord("L")].unpack_from  # XGBoost writes every length as marker L and 8 bytes


def decode(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """Return the value that starts at `at`, and where the next one starts."""
    marker = data[at]
    if marker == _ARRAY and data[at + 1] == _TYPED:
        dtype, (count,) = _DTYPES[data[at + 2]], _length(data, at + 5)
        return np.frombuffer(data, dtype, count, at + 13), at + 13 + count * dtype.itemsize
    if marker == _OBJECT:
        members, at = {}, at + 1
        while data[at] != _OBJECT_END:
            end = at + 9 + _length(data, at + 1)[0]
            key = data[at + 9 : end].decode()
            members[key], at = _value(data, end)
        return members, at + 1
    if marker == _ARRAY:
        items, at = [None] * _length(data, at + 3)[0], at + 11
        for index in range(len(items)):
            items[index], at = _value(data, at)
        return items, at
    if marker == _STRING:
        end = at + 10 + _length(data, at + 2)[0]
        return data[at + 10 : end].decode(), end
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    number = _NUMBERS[marker]
    return number.unpack_from(data, at + 1)[0], at + 1 + number.size
