"""Cut work into pieces of bounded size, and run them on threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np

from shap_assets.treeshap.tiles import LINE_BYTES, TILE

TASK_ROWS = 2**14
THREADED_ROWS = 2**10  # fewer are not worth sharing out


def threads() -> int:
    from shap_assets.machine import cores

    return min(numba.config.NUMBA_NUM_THREADS, cores())


def each(function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    """Map over threads. Results come in order, so that no sum depends on how many threads there are."""
    tasks = list(tasks)
    if len(tasks) < 2:
        yield from map(function, tasks)
        return
    with ThreadPoolExecutor(threads()) as pool:
        yield from pool.map(function, tasks)


def parallel(function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
    return list(each(function, tasks))


def spans(n: int, most: int = TASK_ROWS, parts: int = 2) -> list[slice]:
    """Cut n rows into a multiple of `parts` equal tasks, each of which starts on a tile."""
    count = 1 if n < THREADED_ROWS else -(-n // (parts * most)) * parts
    return [slice(*ends) for ends in pairwise([*(n * at // count // TILE * TILE for at in range(count)), n])]


def pack(sizes: np.ndarray, most_size: int, most_count: int | None = None) -> Iterator[slice]:
    """Cut a sequence into runs within both limits, each of at least one item."""
    start = total = 0
    for at, size in enumerate(sizes.tolist()):
        if at > start and (total + size > most_size or at - start == most_count):
            yield slice(start, at)
            start, total = at, 0
        total += size
    if len(sizes):
        yield slice(start, len(sizes))


def lines(count: int, dtype: type, width: int = LINE_BYTES) -> np.ndarray:
    """Allocate rows of zeros, of `width` bytes each, that start on cache lines."""
    raw = np.zeros(width * count + LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % LINE_BYTES
    return raw[start : start + width * count].reshape(count, width).view(dtype)


def starts(sizes: Any) -> np.ndarray:
    """Where each item begins when they are laid end to end, then the end."""
    ends = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=ends[1:])
    return ends
