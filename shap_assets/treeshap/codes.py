"""Reduce each value to a small code: its rank among the points at which the forest splits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.bits import WORD, words_for
from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.forest import ZERO, Forest
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.tasks import parallel, spans, starts
from shap_assets.treeshap.tiles import TILE

MAX_CODES = 2**16
BUCKETS = 2**10


class Alphabet(NamedTuple):
    """The codes of every feature.

    A feature with n edges has n + 2 codes: the number of edges at or below the value, then
    one for missing. A categorical feature has an edge at each whole number, so category c
    has code c + 1.
    """

    edges: np.ndarray  # float64, sorted within each feature
    start: np.ndarray  # int64: where each feature's edges begin, then the end

    @classmethod
    def of(cls, forest: Forest, n_features: int) -> Alphabet:
        splits, listed = forest.left >= 0, forest.category_count > 0
        largest = np.full(len(splits), -1)
        largest[listed] = np.maximum.reduceat(forest.categories, forest.category_start[listed])
        edges = []
        for j in range(n_features):
            here = np.flatnonzero(splits & (forest.feature == j))
            thresholds = forest.threshold[here]
            points = [thresholds[~np.isnan(thresholds)]]
            if listed[here].any():
                points.append(np.arange(largest[here].max() + 2.0))
            if forest.zero_missing[here].any():
                points.append(np.array([-ZERO, np.nextafter(ZERO, 1)]))
            edges.append(np.unique(np.concatenate(points)))
        return cls(np.concatenate(edges), starts([len(own) for own in edges]))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.start) + 2

    def edges_of(self, feature: int) -> np.ndarray:
        return self.edges[self.start[feature] : self.start[feature + 1]]

    def encode(self, columns: Sequence[np.ndarray], inputs: Inputs) -> Coded:
        n_rows = len(columns[0])
        codes = blank_codes(len(columns), n_rows)
        seen = [np.zeros(words * WORD, np.bool_) for words in words_for(self.sizes)]

        def fill(rows: slice) -> None:
            for j, column in enumerate(columns):
                values = np.array(inputs.cast(column[rows]), np.float64)
                encode(values, self.edges_of(j), codes[j, rows], seen[j], np.zeros(BUCKETS + 1, np.int32))

        parallel(fill, spans(n_rows))
        return Coded(codes, seen, n_rows)


class Coded(NamedTuple):
    codes: np.ndarray  # uint16 [feature, row], padded
    seen: list[np.ndarray]  # for each feature, whether each code occurs
    n_rows: int


def blank_codes(n_features: int, n_rows: int) -> np.ndarray:
    """Make room for codes as [feature, row], with a spare tile at the end."""
    tiles = (-(-n_rows // TILE) + 1) | 1  # odd, so that the features do not compete for the same cache sets
    return np.zeros((n_features, tiles * TILE), np.uint16)


@inner
def rank(edges: np.ndarray, x: float) -> int:
    """Count the edges at or below x."""
    low, high = 0, len(edges)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if edges[middle] <= x else (low, middle)
    return low


@inner
def _bucket(x: float, low: float, scale: float) -> np.int32:
    """A number under BUCKETS that never falls as x rises, whatever the scale."""
    position = (x - low) * scale
    return np.int32(min(position if position > 0 else 0.0, BUCKETS - 1.0))


@kernel
def encode(values: np.ndarray, edges: np.ndarray, codes: np.ndarray, seen: np.ndarray, floor: np.ndarray) -> None:
    """Rank every value into `codes`, and mark the codes that occur in `seen`. `floor` is BUCKETS + 1 zeros.

    Evenly spaced buckets narrow each binary search, mostly to a step or two. The searches then
    advance together, so that none waits on a branch.
    """
    low, scale = (edges[0], BUCKETS / (edges[-1] - edges[0])) if len(edges) else (0.0, 0.0)
    span = 1
    for edge in edges:
        above = _bucket(edge, low, scale) + 1
        floor[above] += 1
        span = max(span, floor[above] + 1)
    for bucket in range(BUCKETS):
        floor[bucket + 1] += floor[bucket]
        floor[bucket] = min(floor[bucket], len(edges) + 1 - span)
    for row in range(len(values)):
        codes[row] = _bucket(values[row], low, scale)
    for row in range(len(values)):
        codes[row] = floor[codes[row]]
    while span > 1:
        half = span >> 1
        probes = edges[half - 1 :]
        for row in range(len(values)):
            codes[row] += np.uint16(half) & -np.uint16(probes[codes[row]] <= values[row])
        span -= half
    for row in range(len(values)):
        if np.isnan(values[row]):
            codes[row] = len(edges) + 1
        if not seen[codes[row]]:  # threads share `seen`, and writing each time would stall them
            seen[codes[row]] = True
