"""Send rows down the trees on their raw values.

This uses no codes, conditions or tables, so its predictions are a check on all of them. It takes
a block of rows through one split at a time, parting them as quicksort would: no row waits on a branch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.bits import has, put, words_for
from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.forest import ZERO, Forest
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.nodes import Nodes
from shap_assets.treeshap.tasks import each, parallel, spans, starts

BLOCK_ROWS = 2**13  # so that a block's values stay in cache


class Sets(NamedTuple):
    """Each split's categories that go left: a bit set of category − low, in which bit `span` is never set."""

    low: np.ndarray
    span: np.ndarray
    start: np.ndarray
    bits: np.ndarray

    @classmethod
    def of(cls, forest: Forest, nodes: Nodes) -> Sets:
        listed = forest.category_count > 0
        low, span = np.zeros((2, len(listed)), np.int64)
        low[listed] = np.minimum.reduceat(forest.categories, forest.category_start[listed])
        span[listed] = np.maximum.reduceat(forest.categories, forest.category_start[listed]) - low[listed] + 1
        low, span = low[nodes.source], span[nodes.source]
        start = starts(words_for(span + 1))
        sets = cls(low, span, start, np.zeros(start[-1], np.uint64))
        if span.any():
            _list(sets, nodes.source, forest.category_start, forest.category_count, forest.categories)
        return sets


class Walker:
    """Some of a forest's trees, ready to take rows."""

    def __init__(self, forest: Forest, nodes: Nodes, inputs: Inputs) -> None:
        self.forest, self.nodes, self.inputs, self.sets = forest, nodes, inputs, Sets.of(forest, nodes)

    def predict(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Add up the leaves that each row reaches."""

        def block(rows: slice) -> np.ndarray:
            return self.walk(self._values(columns, rows))[0]

        return np.concatenate(parallel(block, spans(len(columns[0]), BLOCK_ROWS)))

    def covers(self, columns: Sequence[np.ndarray], weight: np.ndarray) -> np.ndarray:
        """Total the weight of the rows that pass through each node of the forest."""

        def block(rows: slice) -> np.ndarray:
            return self.walk(self._values(columns, rows), np.array(weight[rows], np.float64))[1]

        covers = np.zeros(len(self.forest.left))
        covers[self.nodes.source] = sum(each(block, spans(len(weight), BLOCK_ROWS)))
        return covers

    def walk(self, values: np.ndarray, weight: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Take values as [feature, row]. Return each row's sum of leaves or, given weights, each node's total."""
        n_rows, n_nodes = values.shape[1], len(self.nodes.end)
        sums, covers = np.zeros(n_rows), np.zeros(0 if weight is None else n_nodes)
        order, places = np.empty((2, n_rows), np.uint32), np.empty((n_nodes, 3), np.int64)
        weight = np.zeros(0) if weight is None else weight
        _walk(self.forest, self.nodes, self.sets, values, weight, sums, covers, order, places)
        return sums, covers

    def _values(self, columns: Sequence[np.ndarray], rows: slice) -> np.ndarray:
        return np.array([self.inputs.cast(column[rows]) for column in columns])


@kernel
def _list(sets: Sets, source: np.ndarray, first: np.ndarray, count: np.ndarray, categories: np.ndarray) -> None:
    for node in range(len(source)):
        for at in range(first[source[node]], first[source[node]] + count[source[node]]):
            put(sets.bits, sets.start[node], categories[at] - sets.low[node], np.bool_(True))


@inner
def _part(forest: Forest, split: int, sets: Sets, node: int, x: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
    """Copy the rows that go left to the front of `out`, and the others to its back. Return how many go left."""
    threshold, missing_left = forest.threshold[split], forest.missing_left[split]
    categorical, zero_missing = np.isnan(threshold), forest.zero_missing[split]
    low, span, start = sets.low[node], sets.span[node], sets.start[node]
    front, back = 0, len(rows) - 1
    for at in range(len(rows)):
        row = rows[at]
        value = x[row]
        if categorical:
            place = np.int64(value - low if (value >= low) & (value < low + span) else span)
            left = has(sets.bits, start, place) | (np.isnan(value) & missing_left)
        elif zero_missing:
            left = value < threshold if abs(value) > ZERO else missing_left
        elif missing_left:
            left = not value >= threshold
        else:
            left = value < threshold
        out[np.uint64(front)] = out[np.uint64(back - at + front)] = row  # the wrong copy is overwritten later
        front += left
    return front


@kernel
def _walk(
    forest: Forest,
    nodes: Nodes,
    sets: Sets,
    values: np.ndarray,
    weight: np.ndarray,
    sums: np.ndarray,
    covers: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
) -> None:
    """A node's rows are order[side, low:high], where `places` holds those three. Its children use the other side."""
    node = 0
    while node < len(nodes.end):
        if nodes.parent[node] < 0:
            places[node, 0], places[node, 1], places[node, 2] = 0, 0, len(sums)
            for row in range(len(sums)):
                order[0, row] = row
        side, low, high = places[node, 0], places[node, 1], places[node, 2]
        rows, split = order[side, low:high], nodes.source[node]
        if high > low and nodes.end[node] > node + 1:
            x = values[forest.feature[split]]
            middle = low + _part(forest, split, sets, node, x, rows, order[1 - side, low:high])
            left, right = node + 1, nodes.end[node + 1]
            places[left, 0], places[left, 1], places[left, 2] = 1 - side, low, middle
            places[right, 0], places[right, 1], places[right, 2] = 1 - side, middle, high
            node = left
            continue
        if len(covers):
            total = 0.0
            for at in range(len(rows)):
                total += weight[rows[at]]
            covers[node] = total
        else:
            value = forest.value[split]
            for at in range(len(rows)):
                sums[rows[at]] += value
        node = nodes.end[node]
    for node in range(len(covers) - 1, -1, -1):
        if nodes.parent[node] >= 0:
            covers[nodes.parent[node]] += covers[node]
