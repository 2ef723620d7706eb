"""Add up table rows for each data row, or count the data rows at each table row: the loops in which the time goes."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.layout import Index
from shap_assets.treeshap.tiles import LANES, TILE, WIDTH, add_columns, gather, plus, prefetch, store

RUN = 8  # slabs added in one pass over the rows, so that they stay in cache
COUNT_ROWS = 2**11  # taken through the tables together when counting
AHEAD = 4  # cache lines of codes and totals to ask for early: there are too many streams for the processor to foresee


class Batch(NamedTuple):
    """The tables of the groups of one `Index`.

    A slab is a group's table for up to WIDTH outputs. Adjacent slabs of a run that have WIDTH
    outputs or fewer between them form a bundle: they share columns, so their rows add directly.
    """

    slabs: np.ndarray  # [slab, (lane, first row of `table`, end of the bundle that it opens)]
    columns: np.ndarray  # uint32 [slab, WIDTH]: where each output of that bundle begins in the totals
    table: np.ndarray  # float32 [row, WIDTH]


@inner
def _locate(index: Index, codes: np.ndarray, low: int, high: int, cells: np.ndarray) -> None:
    """Write to cells[row − low, lane] the table row that each data row has in each group."""
    features, steps, n = index.features, index.steps, codes.shape[1]
    for row in range(low, high, TILE):
        tile = gather(steps, features[0, 1], codes, features[0, 0] * n + row, 1)
        for at in range(1, len(features)):
            prefetch(codes, features[at, 0] * n + row + AHEAD * LANES)
            tile = plus(tile, gather(steps, features[at, 1], codes, features[at, 0] * n + row, 1))
        store(tile, cells, row - low)


@inner
def _sum(batch: Batch, run: int, cells: np.ndarray, low: int, high: int, totals: np.ndarray) -> None:
    slabs, columns, table = batch.slabs, batch.columns, batch.table
    for row in range(low, high, TILE):
        at, first = (row - low) * LANES, run
        while first < min(run + RUN, len(slabs)):
            for column in range(WIDTH):
                prefetch(totals, (columns[first, column] + row // TILE + AHEAD) * WIDTH)
            tile = gather(table, slabs[first, 1], cells, at + slabs[first, 0], LANES)
            for slab in range(first + 1, slabs[first, 2]):
                tile = plus(tile, gather(table, slabs[slab, 1], cells, at + slabs[slab, 0], LANES))
            add_columns(tile, totals, row // TILE, columns, first * WIDTH)
            first = slabs[first, 2]


@kernel
def look_up(
    index: Index, batch: Batch, codes: np.ndarray, totals: np.ndarray, start: int, stop: int, cells: np.ndarray
) -> None:
    """Add a batch to the totals of rows `start` to `stop`, as many at a time as `cells` holds."""
    for low in range(start, stop, len(cells)):
        high = min(low + len(cells), stop)
        _locate(index, codes, low, high, cells)
        for run in range(0, len(batch.slabs), RUN):
            _sum(batch, run, cells, low, high, totals)


@kernel
def count(
    index: Index, codes: np.ndarray, weight: np.ndarray, start: int, stop: int, cells: np.ndarray, counts: np.ndarray
) -> None:
    """Add the weights of rows `start` to `stop` to the table rows that they would look up."""
    first = index.first_cell
    for low in range(start, stop, len(cells)):
        high = min(low + len(cells), stop)
        _locate(index, codes, low, high, cells)
        weights = weight[low:high]
        for lane in range(0, len(first) - 1, 4):  # four tables stay in cache, and their additions overlap
            a, b, c, d = _four(counts, first, lane)
            for row in range(high - low):
                own, cell = weights[row], cells[row, lane:]
                a[cell[0]] += own
                b[cell[1]] += own
                c[cell[2]] += own
                d[cell[3]] += own


@inner
def _four(counts: np.ndarray, first: np.ndarray, lane: int) -> tuple[np.ndarray, ...]:
    """The counts of four lanes. One with no group gets the spare count at the end."""
    last = len(first) - 1
    return (
        counts[first[lane] :],
        counts[first[min(lane + 1, last)] :],
        counts[first[min(lane + 2, last)] :],
        counts[first[min(lane + 3, last)] :],
    )
