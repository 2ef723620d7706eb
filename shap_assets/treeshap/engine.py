"""Drive the kernels: encode rows, plan groups, build tables and look up, in bounded memory."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shap_assets.treeshap import means
from shap_assets.treeshap.bits import WORD
from shap_assets.treeshap.codes import MAX_CODES, Alphabet, Coded
from shap_assets.treeshap.curves import Curve, sole_features
from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.groups import MAX_DEPTH, Classes, Groups
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.layout import Index, lay_out
from shap_assets.treeshap.lookup import COUNT_ROWS, Batch, count, look_up
from shap_assets.treeshap.nodes import Nodes
from shap_assets.treeshap.paths import Paths, mark_pairs
from shap_assets.treeshap.tables import Outputs, tabulate
from shap_assets.treeshap.tasks import lines, pack, parallel, spans, threads
from shap_assets.treeshap.tiles import LANES, LINE_BYTES, TILE, WIDTH
from shap_assets.treeshap.walk import Walker

type Columns = Sequence[np.ndarray]  # one array a feature

SLICE_BYTES = 160 * 2**20  # codes and totals of the rows in hand
WAVE_BYTES = 32 * 2**20  # tables in hand
BATCH_BYTES = 16 * 2**20  # tables and patterns that one thread builds at a time
LOOKUP_ROWS = 2**17  # rows that a thread takes through a table once it is in cache
INDEX_ROWS = 2**14  # rows whose cells are held at once

# Larger tables mean fewer look-ups but more building. Building a table row costs about this many look-ups.
ROWS_PER_CELL = 64
LEAST_CELLS, MOST_CELLS = 64, 1024

# Rough nanoseconds: to tabulate a leaf, and each of its d · 2^d terms; for a library's own SHAP to visit a leaf.
LEAF_NS, TERM_NS, VISIT_NS = 1500, 6, 40


class Part(NamedTuple):
    rows: slice
    values: np.ndarray  # float32 [output, row]
    expected: float  # the base value


class Background(NamedTuple):
    coded: Coded
    share: np.ndarray  # each row's share of the weight


class Engine:
    """Predictions, SHAP values and effects of one forest."""

    def __init__(self, forest: Forest, inputs: Inputs) -> None:
        self.forest, self.inputs, self.n_features = forest, inputs, len(inputs.names)
        self.nodes = Nodes.of(forest, forest.roots)
        self.expected_value = forest.intercept + self.nodes.mean(forest)

    @cached_property
    def alphabet(self) -> Alphabet:
        return Alphabet.of(self.forest, self.n_features)

    @cached_property
    def _sole_features(self) -> np.ndarray:
        return sole_features(self.forest, self.nodes)

    @cached_property
    def curves(self) -> list[Curve]:
        """The trees on one feature, summed by feature."""
        sole = self._sole_features
        roots = (self.forest.roots[sole == feature] for feature in np.unique(sole[sole >= 0]))
        return [Curve.of(self.forest, own, self.alphabet, self.inputs) for own in roots]

    @cached_property
    def paths(self) -> Paths:
        """All the other trees."""
        others = self._sole_features < 0
        nodes = self.nodes if others.all() else Nodes.of(self.forest, self.forest.roots[others])
        return Paths.of(self.forest, nodes, self.alphabet)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The pairs of features that share a path, as rows (f, g). No other pair interacts."""
        together = np.zeros((self.n_features, self.n_features), np.bool_)
        mark_pairs(self.paths, self.paths.leaves, np.zeros(self.n_features, np.int64), together)
        return np.argwhere(np.tril(together, -1))

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self.forest, self.nodes, self.inputs)

    @property
    def can_tabulate(self) -> bool:
        return bool(self.paths.depth.max(initial=0) <= MAX_DEPTH and self.alphabet.sizes.max() <= MAX_CODES)

    def tables_pay(self, n_rows: int) -> bool:
        """Whether tables are quicker than the library's own routine, which visits every leaf for every row."""
        if VISIT_NS * n_rows < LEAF_NS:
            return False
        depth, n_leaves = self.paths.depth[self.paths.leaves], (len(self.nodes.end) + len(self.forest.roots)) / 2
        return self.can_tabulate and (LEAF_NS + TERM_NS * depth * 2.0**depth).sum() < VISIT_NS * n_rows * n_leaves

    def predict(self, columns: Columns) -> np.ndarray:
        """The raw output, from a walk of the trees that shares nothing with the tables."""
        return self.forest.intercept + self._walker.predict(columns)

    def covers(self, columns: Columns, weight: np.ndarray) -> np.ndarray:
        """Total the weight of the rows that pass through each node of the forest."""
        return self._walker.covers(columns, weight)

    def values(
        self, columns: Columns, shap: bool = True, pairs: bool = False, reference: Columns | None = None
    ) -> Iterator[Part]:
        """Yield the outputs asked for: φ by feature, Φ for each of `self.pairs`, then δ against a one-row reference."""
        codes = None if reference is None else self._encode(reference).codes[:, 0]
        return self._parts(columns, Outputs.of(self.n_features, shap, self.pairs if pairs else None, codes), None)

    def against(self, columns: Columns, background: Columns, weight: np.ndarray) -> Iterator[Part]:
        """Yield φ by feature against every row of a background."""
        outputs = Outputs.of(self.n_features, True, None, None)
        return self._parts(columns, outputs, Background(self._encode(background), weight / weight.sum()))

    def mean_shap(
        self, columns: Columns, weight: np.ndarray, sides: Sequence[np.ndarray], pairs: Sequence[tuple[int, int]]
    ) -> np.ndarray:
        return means.mean_shap(self.paths, self.curves, self._encode(columns), weight, sides, pairs)

    def _encode(self, columns: Columns) -> Coded:
        return self.alphabet.encode(columns, self.inputs)

    def _parts(self, columns: Columns, outputs: Outputs, background: Background | None) -> Iterator[Part]:
        n_rows = len(columns[0])
        row_bytes = np.uint16().nbytes * self.n_features + np.float32().nbytes * (outputs.last + 1)
        # Each slice counts the background again. With slices as long as it, the cost stays rows plus background.
        most_rows = max(SLICE_BYTES // row_bytes, len(background.share) if background else 1)
        n_slices = max(-(-n_rows // most_rows), 1)
        for start, stop in pairwise(n_rows * at // n_slices for at in range(n_slices + 1)):
            coded = self._encode([column[start:stop] for column in columns])
            totals, expected = self._totals(coded, outputs, background)
            for rows in spans(stop - start):  # as small copies, so that no caller keeps a slice alive
                yield Part(slice(start + rows.start, start + rows.stop), totals[1:, rows].copy(), expected)
            del totals, coded

    def _totals(self, coded: Coded, outputs: Outputs, background: Background | None) -> tuple[np.ndarray, float]:
        """Return the values as [output, row], and the base value. Output 0 takes the bundles' free columns."""
        totals = lines((outputs.last + 1) * coded.codes.shape[1] // TILE, np.float32).reshape(outputs.last + 1, -1)
        mean = self._add_tables(coded, outputs, background, totals) if len(self.paths.end) else 0.0
        mean += sum(parallel(partial(_add_curve, coded, outputs, background, totals), self.curves))
        if background is None:
            return totals, self.expected_value
        for feature, seen in enumerate(background.coded.seen):
            if seen.sum() == 1:  # a row that shares the background's one code has nothing but rounding errors
                totals[outputs.shap[feature, feature], coded.codes[feature] == seen.argmax()] = 0
        return totals, self.forest.intercept + mean

    def _add_tables(self, coded: Coded, outputs: Outputs, background: Background | None, totals: np.ndarray) -> float:
        """Add the trees on several features to `totals`. Return their mean over the background, if there is one."""
        paths, seen, n_rows = self.paths, coded.seen, coded.n_rows
        if background:
            seen = [ours | theirs for ours, theirs in zip(seen, background.coded.seen, strict=True)]
            n_rows += background.coded.n_rows
        classes = Classes.of(seen)
        groups = Groups.plan(paths, classes, int(np.clip(n_rows // ROWS_PER_CELL, LEAST_CELLS, MOST_CELLS)))

        def build(own: slice) -> tuple[Index, Batch, float]:
            part = groups.part(own)
            index, leaves = lay_out(paths, classes, part)
            shares = _shares(index, background) if background else np.zeros(0)
            batch, mean = tabulate(paths, part, index, leaves, outputs, shares)
            lines_each = np.uint32(totals.shape[1] // TILE)
            return index, batch._replace(columns=batch.columns * lines_each), mean

        def add(built: list[tuple[Index, Batch, float]], rows: slice) -> None:
            cells = lines(min(INDEX_ROWS, totals.shape[1]), np.uint16)
            for index, batch, _ in built:
                look_up(index, batch, coded.codes, totals, rows.start, rows.stop, cells)

        table_bytes = groups.size * -(-outputs.most(groups.n_features) // WIDTH) * LINE_BYTES
        pattern_bytes = groups.size * groups.n_leaves * np.uint16().nbytes
        index_bytes = WORD * len(classes.seen) * LINE_BYTES
        batches, mean = list(pack(table_bytes + pattern_bytes, BATCH_BYTES, LANES)), 0.0
        for wave in pack(np.array([table_bytes[own].sum() + index_bytes for own in batches]), WAVE_BYTES):
            built = parallel(build, batches[wave])
            parallel(partial(add, built), spans(coded.n_rows, LOOKUP_ROWS, threads()))
            mean += sum(own for _, _, own in built)
            del built
        return mean


def _shares(index: Index, background: Background) -> np.ndarray:
    """The background's share of weight at each cell."""
    shares, coded = np.zeros(index.first_cell[-1] + 1), background.coded
    count(index, coded.codes, background.share, 0, coded.n_rows, lines(COUNT_ROWS, np.uint16), shares)
    return shares


def _add_curve(
    coded: Coded, outputs: Outputs, background: Background | None, totals: np.ndarray, curve: Curve
) -> float:
    """Add a curve's φ, its value less its mean, and its δ, its value less the reference's. Return the mean."""
    feature, values, mean = curve
    if background:
        mean = float((values.take(background.coded.codes[feature, : len(background.share)]) * background.share).sum())
    origins = {outputs.shap[feature, feature]: mean, outputs.effects[feature]: values[outputs.reference[feature]]}
    for output, origin in origins.items():
        if output:
            totals[output] += (values - origin).astype(np.float32).take(coded.codes[feature])
    return mean
