"""Drive the kernels: encode rows, plan groups, build tables and look up, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numba
import numpy as np

from shap_assets.treeshap.codes import BUCKETS, MAX_CODES, Alphabet, encode
from shap_assets.treeshap.compiled import kernel
from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.groups import MAX_DEPTH, Classes, Groups, plan
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.lookup import Batch, look_up
from shap_assets.treeshap.paths import Paths, conditions, has
from shap_assets.treeshap.tables import QUADRATURE, Leaf, tabulate
from shap_assets.treeshap.tiles import LANES, TILE, WIDTH

SLICE_BYTES = 160 * 2**20  # codes and totals of the rows in hand
WAVE_BYTES = 32 * 2**20  # tables in hand
BATCH_BYTES = 16 * 2**20
LOOKUP_ROWS = 2**17  # rows that a thread takes through a table once it is in cache
INDEX_ROWS = 2**14
TASK_ROWS = 2**14
PLAN_NODES = 2**13
TABLE_ROWS = 64, 1024  # least and most to aim for: larger tables mean fewer look-ups but more building


def _threads() -> int:
    return numba.config.NUMBA_NUM_THREADS


def _parallel(function: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
    """Map over threads. The order of additions never depends on how many there are."""
    tasks = list(tasks)
    if len(tasks) < 2:
        return [function(task) for task in tasks]
    with ThreadPoolExecutor(_threads()) as pool:
        return list(pool.map(function, tasks))


def _spans(n: int, most: int = TASK_ROWS, parts: int = 2) -> list[slice]:
    """Cut n rows into a multiple of `parts` equal tasks, each of which starts on a tile."""
    count = 1 if n < 1024 else -(-n // (parts * most)) * parts
    return [slice(*ends) for ends in pairwise([*(n * at // count // TILE * TILE for at in range(count)), n])]


def _lines(count: int, dtype: type) -> np.ndarray:
    """Allocate rows of zeros that each fill one cache line."""
    raw = np.zeros(64 * count + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + 64 * count].reshape(count, 64).view(dtype)


def _pack(sizes: np.ndarray, most_size: int, most_count: int) -> Iterator[slice]:
    """Cut a sequence into runs within both limits, each of at least one item."""
    start = total = 0
    for at, size in enumerate(sizes.tolist()):
        if at > start and (total + size > most_size or at - start == most_count):
            yield slice(start, at)
            start, total = at, 0
        total += size
    if len(sizes):
        yield slice(start, len(sizes))


class Engine:
    """SHAP values of one forest."""

    def __init__(self, forest: Forest, inputs: Inputs) -> None:
        self.forest, self.inputs = forest, inputs
        self.n_features = len(inputs.names)
        self.alphabet = Alphabet.of(forest, self.n_features)
        self.paths = Paths.of(forest, self.alphabet)
        self.leaves = self.paths.leaves
        self.depth = int(self.paths.depth.max(initial=0))
        self.expected_value = forest.intercept + float((self.paths.value * self.paths.reach)[self.leaves].sum())

    @property
    def can_tabulate(self) -> bool:
        return self.depth <= MAX_DEPTH and self.alphabet.sizes.max() <= MAX_CODES

    def tables_pay(self, n_rows: int) -> bool:
        """Compare the estimated nanoseconds to build tables with those to walk every leaf."""
        depth = self.paths.depth[self.leaves]
        return self.can_tabulate and (1500 + 6 * depth * 2.0**depth).sum() < 40 * n_rows * len(depth)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The pairs of features that share a path, as rows (f, g). No other pair interacts."""
        together = np.zeros((self.n_features, self.n_features), np.bool_)
        _mark_pairs(self.paths, self.leaves, np.zeros(self.depth, np.int64), together)
        return np.argwhere(np.tril(together, -1))

    def values(self, columns: Sequence[np.ndarray], pairs: bool = False) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ranges of rows with an array [output, row]: φ by feature, then if asked Φ for each of `self.pairs`."""
        outputs = np.full((self.n_features, self.n_features), -1)
        np.fill_diagonal(outputs, range(self.n_features))
        if pairs:
            f, g = self.pairs.T
            outputs[f, g] = outputs[g, f] = self.n_features + np.arange(len(f))
        n = len(columns[0])
        count = -(-n * (2 * self.n_features + 4 * (outputs.max() + 2)) // SLICE_BYTES)
        for start, stop in pairwise(n * at // max(count, 1) for at in range(count + 1)):
            totals = self._totals([column[start:stop] for column in columns], outputs)
            for rows in _spans(stop - start):  # as small copies, so that no caller keeps a slice alive
                yield slice(start + rows.start, start + rows.stop), totals[:, rows].copy()
            del totals

    def covers(self, columns: Sequence[np.ndarray], weight: np.ndarray) -> np.ndarray:
        """Total the weight of the rows that pass through each node of the forest."""
        roots = np.flatnonzero(self.paths.parent < 0)

        def count(rows: slice) -> np.ndarray:
            codes, _ = self._encode([column[rows] for column in columns])
            cover = np.zeros(len(self.forest.left))
            _route(self.paths, roots, codes, np.asarray(weight[rows], np.float64), cover)
            return cover

        return np.sum(_parallel(count, _spans(len(weight))), axis=0)

    def _encode(self, columns: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        n = len(columns[0])
        tiles = -(-n // TILE) | 1  # odd, so that the features do not compete for the same cache sets
        codes = np.zeros((self.n_features, tiles * TILE), np.uint16)
        seen = [np.zeros(-(-size // 64) * 64, np.bool_) for size in self.alphabet.sizes]

        def fill(rows: slice) -> None:
            for j, column in enumerate(columns):
                values = np.array(self.inputs.cast(column[rows]), np.float64)
                encode(values, self.alphabet.edges_of(j), codes[j, rows], seen[j], np.zeros(BUCKETS + 1, np.int32))

        _parallel(fill, _spans(n))
        return codes, seen

    def _totals(self, columns: Sequence[np.ndarray], outputs: np.ndarray) -> np.ndarray:
        codes, seen = self._encode(columns)
        classes, n, tiles = Classes.of(seen), len(columns[0]), codes.shape[1] // TILE
        totals = _lines((outputs.max() + 2) * tiles, np.float32)  # the first output takes the bundles' free columns

        def add(batches: list[Batch], rows: slice) -> None:
            index = _lines(min(INDEX_ROWS, codes.shape[1]), np.uint16)
            for batch in batches:
                look_up(batch, codes, totals, rows.start, rows.stop, index)

        groups = self._plan(classes, target=int(np.clip(n // 64, *TABLE_ROWS)))
        terms = groups.features * (groups.features + 1) // 2 if outputs.max() >= self.n_features else groups.features
        lines = groups.size * -(-terms // WIDTH)
        batches = list(_pack(lines, BATCH_BYTES // 64, LANES))

        def build(own: slice) -> Batch:
            subtrees = groups.subtrees[groups.start[own.start] : groups.start[own.stop]]
            batch = self._batch(classes, subtrees, outputs, groups.size[own], terms[own])
            return batch._replace(columns=batch.columns * np.uint32(tiles))  # each output has `tiles` lines of totals

        weights = np.array([lines[own].sum() + 64 * len(classes.seen) for own in batches])
        for wave in _pack(weights, WAVE_BYTES // 64, len(batches)):
            _parallel(partial(add, _parallel(build, batches[wave])), _spans(n, LOOKUP_ROWS, _threads()))
        return totals.reshape(-1, tiles * TILE)[1:, :n]

    def _plan(self, classes: Classes, target: int) -> Groups:
        roots = np.flatnonzero(self.paths.parent < 0)

        def cover(trees: slice) -> tuple[np.ndarray, np.ndarray]:
            start, stop = roots[trees.start], self.paths.end[roots[trees.stop - 1]]
            out, uses = np.empty((stop - start, 3), np.int64), np.empty((stop - start, self.n_features), np.bool_)
            count = plan(self.paths, classes.fresh(), start, stop, target, out, uses)
            return out[:count].copy(), uses[:count].copy()

        parts = _parallel(cover, _pack(self.paths.end[roots] - roots, PLAN_NODES, len(roots)))
        return Groups.of(*map(np.concatenate, zip(*parts, strict=True)))

    def _batch(
        self, classes: Classes, subtrees: np.ndarray, outputs: np.ndarray, sizes: np.ndarray, terms: np.ndarray
    ) -> Batch:
        """Build the tables of some groups, which have `sizes` rows and at most `terms` outputs."""
        first, slabs = 64 * classes.start[:-1], -(-terms // WIDTH)
        batch = Batch(
            np.column_stack([np.arange(self.n_features), first]),
            _lines(64 * len(classes.seen), np.uint16),
            np.zeros((slabs.sum(), 3), np.int64),
            np.zeros((slabs.sum(), WIDTH), np.uint32),
            _lines(slabs @ sizes, np.float32),
        )
        space = np.empty((sizes * terms).max()), np.zeros((4, outputs.max() + 1), np.int64)
        leaf = Leaf.empty(self.depth)
        count = tabulate(self.paths, classes.fresh(), leaf, subtrees, outputs, QUADRATURE, batch, *space)
        used = np.bitwise_or.reduceat(batch.steps.view(np.uint64), first).max(axis=1) > 0
        used[0] |= not used.any()  # the look-up starts from a feature
        return batch._replace(features=batch.features[used], slabs=batch.slabs[:count])


@kernel
def _mark_pairs(paths: Paths, leaves: np.ndarray, found: np.ndarray, together: np.ndarray) -> None:
    for leaf in leaves:
        count = conditions(paths.parent, paths.feature, leaf, found)
        for j in range(count):
            for k in range(count):
                together[paths.feature[found[j]], paths.feature[found[k]]] = True


@kernel
def _route(paths: Paths, roots: np.ndarray, codes: np.ndarray, weight: np.ndarray, cover: np.ndarray) -> None:
    """Send the rows down each tree, parting them at every split as quicksort would."""
    n = len(weight)
    rows, spare = np.arange(n), np.arange(n)
    bounds = np.empty((len(paths.end), 2), np.int64)
    for root in roots:
        for at in range(n):
            rows[at] = at
        bounds[root, 0], bounds[root, 1] = 0, n
        for node in range(root, paths.end[root]):
            low, high = bounds[node, 0], bounds[node, 1]
            if paths.end[node] == node + 1:
                total = 0.0
                for at in range(low, high):
                    total += weight[np.uint64(rows[at])]
                above = node
                while above >= 0:
                    cover[paths.source[above]] += total
                    above = paths.parent[above]
                continue
            left, allowed = node + 1, paths.allowed
            feature, start = np.uint64(paths.feature[left]), paths.start[left]
            middle, moved = low, 0
            for at in range(low, high):
                row = rows[np.uint64(middle)] = spare[np.uint64(moved)] = rows[np.uint64(at)]
                goes_left = has(allowed, start, np.int64(codes[feature, np.uint64(row)]))
                middle += goes_left
                moved += 1 - goes_left
            for at in range(moved):
                rows[np.uint64(middle + at)] = spare[at]
            bounds[left, 0], bounds[left, 1] = low, middle
            bounds[paths.end[left], 0], bounds[paths.end[left], 1] = middle, high
