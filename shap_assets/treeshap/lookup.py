"""Add up table rows for each data row: the loop in which the time goes."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import LANES, add_rows, kernel

RUN = 8  # slabs added in one pass
STEP_RUN = 4  # features added in one pass


class Batch(NamedTuple):
    """The tables of up to LANES groups, each of which has one lane of the index vector."""

    features: np.ndarray  # [pass, STEP_RUN, (column of codes, first row of `steps`)]
    steps: np.ndarray  # uint16 [code, lane]: what a code adds to each group's index
    runs: np.ndarray  # [pass, RUN, (block of columns, lane, first row of `table`)]
    table: np.ndarray  # float32 [row, WIDTH]


@kernel
def _index(batch: Batch, codes: np.ndarray, low: int, high: int, index: np.ndarray) -> None:
    steps = batch.steps
    for row in range(high - low):
        for lane in range(LANES):
            index[row, lane] = 0
    for run in batch.features:
        a, b = codes[run[0, 0]][low:high], codes[run[1, 0]][low:high]
        c, d = codes[run[2, 0]][low:high], codes[run[3, 0]][low:high]
        A, B, C, D = run[0, 1], run[1, 1], run[2, 1], run[3, 1]
        for r in range(high - low):
            add_rows(index, r, steps, (A + a[r], B + b[r], C + c[r], D + d[r]))


@kernel
def _sum(run: np.ndarray, table: np.ndarray, index: np.ndarray, totals: np.ndarray) -> None:
    a, b, c, d = np.uint64(run[0, 1]), np.uint64(run[1, 1]), np.uint64(run[2, 1]), np.uint64(run[3, 1])
    e, f, g, h = np.uint64(run[4, 1]), np.uint64(run[5, 1]), np.uint64(run[6, 1]), np.uint64(run[7, 1])
    A, B, C, D, E, F, G, H = (run[0, 2], run[1, 2], run[2, 2], run[3, 2], run[4, 2], run[5, 2], run[6, 2], run[7, 2])
    for r in range(len(totals)):
        low = A + index[r, a], B + index[r, b], C + index[r, c], D + index[r, d]
        high = E + index[r, e], F + index[r, f], G + index[r, g], H + index[r, h]
        add_rows(totals, r, table, low + high)


@kernel
def look_up(batch: Batch, codes: np.ndarray, totals: np.ndarray, start: int, stop: int, index: np.ndarray) -> None:
    """Add a batch to `totals[block, start:stop]`, as many rows at a time as `index` holds."""
    for low in range(start, stop, len(index)):
        high = min(low + len(index), stop)
        _index(batch, codes, low, high, index)
        for run in batch.runs:
            _sum(run, batch.table, index, totals[run[0, 0]][low:high])
