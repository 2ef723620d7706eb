"""Sets of small whole numbers, held as runs of 64-bit words."""

from typing import Any

import numpy as np

from shap_assets.treeshap.compiled import inner

WORD = 64
ONE = np.uint64(1)


def words_for(count: Any) -> Any:
    return -(-count // WORD)


@inner
def has(bits: np.ndarray, start: int, member: int) -> bool:
    return (bits[np.uint64(start + (member >> 6))] >> np.uint64(member & 63)) & ONE == ONE


@inner
def put(bits: np.ndarray, start: int, member: int, present: bool) -> None:
    if has(bits, start, member) != present:
        bits[start + (member >> 6)] ^= ONE << np.uint64(member & 63)
