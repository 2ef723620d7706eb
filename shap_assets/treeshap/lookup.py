"""Add up table rows for each data row: the loop in which the time goes."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import LANES, add_rows, kernel

RUN = 8  # slabs, or features, added in one pass


class Batch(NamedTuple):
    """The tables of up to LANES groups, each of which has one lane of the index vector."""

    features: np.ndarray  # [pass, RUN, (column of codes, first row of `steps`)]
    steps: np.ndarray  # uint16 [code, lane]: what a code adds to each group's index
    runs: np.ndarray  # [pass, RUN, (block of columns, lane, first row of `table`)]
    table: np.ndarray  # float32 [row, WIDTH]


@kernel
def _column(run: np.ndarray, at: int) -> tuple[int, ...]:
    """As scalars, which stay in registers through the loop that follows."""
    return run[0, at], run[1, at], run[2, at], run[3, at], run[4, at], run[5, at], run[6, at], run[7, at]


@kernel
def _index(batch: Batch, codes: np.ndarray, low: int, high: int, index: np.ndarray) -> None:
    steps = batch.steps
    for row in range(high - low):
        for lane in range(LANES):
            index[row, lane] = 0
    for run in batch.features:
        a, b, c, d, e, f, g, h = _column(run, 0)
        A, B, C, D, E, F, G, H = _column(run, 1)
        for at in range(high - low):
            r = np.uint64(low + at)
            first = A + codes[a, r], B + codes[b, r], C + codes[c, r], D + codes[d, r]
            second = E + codes[e, r], F + codes[f, r], G + codes[g, r], H + codes[h, r]
            add_rows(index, at, steps, first + second)


@kernel
def _sum(run: np.ndarray, table: np.ndarray, index: np.ndarray, totals: np.ndarray) -> None:
    a, b, c, d, e, f, g, h = _column(run, 1)
    A, B, C, D, E, F, G, H = _column(run, 2)
    for r in range(len(totals)):
        first = A + index[r, a], B + index[r, b], C + index[r, c], D + index[r, d]
        second = E + index[r, e], F + index[r, f], G + index[r, g], H + index[r, h]
        add_rows(totals, r, table, first + second)


@kernel
def look_up(batch: Batch, codes: np.ndarray, totals: np.ndarray, start: int, stop: int, index: np.ndarray) -> None:
    """Add a batch to `totals[block, start:stop]`, as many rows at a time as `index` holds."""
    for low in range(start, stop, len(index)):
        high = min(low + len(index), stop)
        _index(batch, codes, low, high, index)
        for run in batch.runs:
            _sum(run, batch.table, index, totals[run[0, 0]][low:high])
