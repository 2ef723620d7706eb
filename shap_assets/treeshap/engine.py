"""Drive the kernels: encode rows, plan groups, build tables and look up, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numba
import numpy as np

from shap_assets.treeshap.codes import MAX_CODES, Alphabet, encode
from shap_assets.treeshap.compiled import LANES, WIDTH, kernel
from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.groups import MAX_DEPTH, Classes, plan
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.lookup import RUN, Batch, look_up
from shap_assets.treeshap.paths import Paths, conditions, has
from shap_assets.treeshap.tables import QUADRATURE, Leaf, tabulate

SLICE_BYTES = 160 * 2**20  # codes and totals of the rows in hand
WAVE_BYTES = 32 * 2**20  # tables in hand
BATCH_BYTES = 16 * 2**20
LOOKUP_ROWS = 2**17  # rows that a thread takes through a table once it is in cache
INDEX_ROWS = 2**15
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
    """Cut n rows into equal tasks, in a multiple of `parts`."""
    count = 1 if n < 1024 else -(-n // (parts * most)) * parts
    return [slice(n * at // count, n * (at + 1) // count) for at in range(count)]


def _lines(count: int, dtype: type) -> np.ndarray:
    """Allocate rows of zeros that each fill one cache line."""
    raw = np.zeros(64 * count + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + 64 * count].view(dtype).reshape(count, -1)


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
    def _by_use(self) -> np.ndarray:
        """Features, the most used first: a group then touches few blocks of result columns."""
        return np.argsort(-np.bincount(self.paths.feature + 1, minlength=self.n_features + 1)[1:], kind="stable")

    @cached_property
    def pairs(self) -> np.ndarray:
        """The pairs of features that share a path, as rows (f, g). No other pair interacts."""
        together = np.zeros((self.n_features, self.n_features), np.bool_)
        _mark_pairs(self.paths, self.leaves, np.zeros(self.depth, np.int64), together)
        order = self._by_use
        return order[np.argwhere(np.tril(together[np.ix_(order, order)], -1))]

    def values(self, columns: Sequence[np.ndarray], pairs: bool = False) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ranges of rows with their φ by feature and then, if asked, Φ for each of `self.pairs`."""
        outputs = np.full((self.n_features, self.n_features), -1)
        order = self._by_use if self.n_features > WIDTH else np.arange(self.n_features)
        outputs[order, order] = np.arange(self.n_features)
        if pairs:
            f, g = self.pairs.T
            outputs[f, g] = outputs[g, f] = self.n_features + np.arange(len(f))
        place = np.append(outputs.diagonal(), np.arange(self.n_features, outputs.max() + 1))
        blocks = -(-len(place) // WIDTH)
        n = len(columns[0])
        count = -(-n * (2 * self.n_features + 64 * blocks) // SLICE_BYTES)
        for start, stop in pairwise(n * at // max(count, 1) for at in range(count + 1)):
            totals = self._totals([column[start:stop] for column in columns], outputs, blocks)
            for rows in _spans(stop - start):
                wide = totals[:, rows].transpose(1, 0, 2).reshape(-1, blocks * WIDTH)
                values = wide.take(place, axis=1) if self.n_features > WIDTH else wide[:, : len(place)]
                yield slice(start + rows.start, start + rows.stop), values
            del totals, wide, values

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
        codes = np.empty((self.n_features, len(columns[0])), np.uint16)
        seen = [np.zeros(-(-size // 64) * 64, np.bool_) for size in self.alphabet.sizes]

        def fill(rows: slice) -> None:
            for j, column in enumerate(columns):
                values = np.array(self.inputs.cast(column[rows]), np.float64)
                encode(values, self.alphabet.edges_of(j), codes[j, rows], seen[j])

        _parallel(fill, _spans(codes.shape[1]))
        return codes, seen

    def _totals(self, columns: Sequence[np.ndarray], outputs: np.ndarray, blocks: int) -> np.ndarray:
        codes, seen = self._encode(columns)
        classes, n = Classes.of(seen), codes.shape[1]
        totals = _lines(blocks * n, np.float32).reshape(blocks, -1, WIDTH)

        def add(batches: list[Batch], rows: slice) -> None:
            index = _lines(min(INDEX_ROWS, rows.stop - rows.start), np.uint16)
            for batch in batches:
                look_up(batch, codes, totals, rows.start, rows.stop, index)

        subtrees = self._plan(classes, target=int(np.clip(n // 64, *TABLE_ROWS)))
        bounds = np.append(np.flatnonzero(subtrees[:, 1]), len(subtrees))
        size, features = subtrees[bounds[1:] - 1, 2:].T
        terms = features * (features + 1) // 2 if outputs.max() >= self.n_features else features
        lines = size * np.minimum(terms, blocks)
        batches = list(_pack(lines, BATCH_BYTES // 64, LANES))

        def build(groups: slice) -> Batch:
            own = subtrees[bounds[groups.start] : bounds[groups.stop]]
            return self._batch(classes, own, outputs, lines[groups].sum(), (size * terms)[groups].max())

        weights = np.array([lines[groups].sum() + 64 * len(classes.seen) for groups in batches])
        for wave in _pack(weights, WAVE_BYTES // 64, len(batches)):
            _parallel(partial(add, _parallel(build, batches[wave])), _spans(n, LOOKUP_ROWS, _threads()))
        return totals

    def _plan(self, classes: Classes, target: int) -> np.ndarray:
        roots = np.flatnonzero(self.paths.parent < 0)

        def cover(trees: slice) -> np.ndarray:
            start, stop = roots[trees.start], self.paths.end[roots[trees.stop - 1]]
            out = np.empty((stop - start, 4), np.int64)
            return out[: plan(self.paths, classes.fresh(), start, stop, target, out)].copy()

        return np.concatenate(_parallel(cover, _pack(self.paths.end[roots] - roots, PLAN_NODES, len(roots))))

    def _batch(self, classes: Classes, subtrees: np.ndarray, outputs: np.ndarray, lines: int, sums: int) -> Batch:
        n_codes, n_outputs = 64 * len(classes.seen), outputs.max() + 1
        steps = _lines(n_codes + self.alphabet.sizes.min(), np.uint16)  # ends in rows of zeros
        table = _lines(lines + subtrees[:, 2].max(), np.float32)  # begins with rows of zeros
        slabs = np.empty((LANES * -(-n_outputs // WIDTH), 3), np.int64)
        space = np.empty(sums), np.zeros((3, n_outputs), np.int64)
        leaf = Leaf.empty(self.depth)
        count = tabulate(self.paths, classes.fresh(), leaf, subtrees, outputs, QUADRATURE, steps, table, slabs, *space)

        first = 64 * classes.start[:-1]
        used = np.flatnonzero(np.bitwise_or.reduceat(steps[:n_codes].view(np.uint64), first).any(axis=1))
        features = [(j, first[j]) for j in used]
        features += [(self.alphabet.sizes.argmin(), n_codes)] * (-len(used) % RUN)
        by_block: dict[int, list[list[int]]] = {}
        for slab in slabs[:count].tolist():
            by_block.setdefault(slab[0], []).append(slab)
        runs = [run + [[0, LANES - 1, 0]] * (-len(run) % RUN) for run in by_block.values()]
        return Batch(
            np.array(features, np.int64).reshape(-1, RUN, 2),
            steps,
            np.array([slab for run in runs for slab in run], np.int64).reshape(-1, RUN, 3),
            table,
        )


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
