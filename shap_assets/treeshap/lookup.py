"""Add up table rows for each data row: the loop in which the time goes."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import kernel
from shap_assets.treeshap.tiles import LANES, TILE, WIDTH, add_columns, gather, plus, prefetch, store

RUN = 8  # slabs added in one pass over the rows, so that they stay in cache
AHEAD = 4  # cache lines of codes and totals to ask for early: there are too many streams for the processor to foresee


class Batch(NamedTuple):
    """The tables of up to LANES groups, each of which has one lane of the index vector.

    A slab is a group's table for up to WIDTH outputs. Adjacent slabs of a run that have WIDTH
    outputs or fewer between them form a bundle: they share columns, so their rows add directly.
    """

    features: np.ndarray  # [feature in use, (row of `codes`, first row of `steps`)]
    steps: np.ndarray  # uint16 [code, lane]: what a code adds to each group's index
    slabs: np.ndarray  # [slab, (lane, first row of `table`, end of the bundle that it opens)]
    columns: np.ndarray  # uint32 [slab, WIDTH]: where each output of that bundle begins in the totals
    table: np.ndarray  # float32 [row, WIDTH]


@kernel
def _index(batch: Batch, codes: np.ndarray, low: int, high: int, index: np.ndarray) -> None:
    features, steps, n = batch.features, batch.steps, codes.shape[1]
    for row in range(low, high, TILE):
        tile = gather(steps, features[0, 1], codes, features[0, 0] * n + row, 1)
        for at in range(1, len(features)):
            prefetch(codes, features[at, 0] * n + row + AHEAD * LANES)
            tile = plus(tile, gather(steps, features[at, 1], codes, features[at, 0] * n + row, 1))
        store(tile, index, row - low)


@kernel
def _sum(batch: Batch, run: int, index: np.ndarray, low: int, high: int, totals: np.ndarray) -> None:
    slabs, columns, table = batch.slabs, batch.columns, batch.table
    for row in range(low, high, TILE):
        at, first = (row - low) * LANES, run
        while first < min(run + RUN, len(slabs)):
            for column in range(WIDTH):
                prefetch(totals, (columns[first, column] + row // TILE + AHEAD) * WIDTH)
            tile = gather(table, slabs[first, 1], index, at + slabs[first, 0], LANES)
            for slab in range(first + 1, slabs[first, 2]):
                tile = plus(tile, gather(table, slabs[slab, 1], index, at + slabs[slab, 0], LANES))
            add_columns(tile, totals, row // TILE, columns, first * WIDTH)
            first = slabs[first, 2]


@kernel
def look_up(batch: Batch, codes: np.ndarray, totals: np.ndarray, start: int, stop: int, index: np.ndarray) -> None:
    """Add a batch to the totals of rows `start` to `stop`, as many at a time as `index` holds."""
    for low in range(start, stop, len(index)):
        high = min(low + len(index), stop)
        _index(batch, codes, low, high, index)
        for run in range(0, len(batch.slabs), RUN):
            _sum(batch, run, index, low, high, totals)
