"""Fill the tables of a batch of groups: add up each group's leaves in float64, then pack the sums for the look-up."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.bits import has
from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.formulas import Terms, background_shap, effect, integrate, path_shap, weigh_background
from shap_assets.treeshap.groups import Groups
from shap_assets.treeshap.layout import Index, Leaves
from shap_assets.treeshap.lookup import RUN, Batch
from shap_assets.treeshap.paths import Paths
from shap_assets.treeshap.tasks import lines
from shap_assets.treeshap.tiles import WIDTH


class Outputs(NamedTuple):
    """The number of each output, counting from 1, or 0 if it is not wanted."""

    shap: np.ndarray  # [f, g]: φ_f where f = g, else Φ_fg
    effects: np.ndarray  # δ_f
    reference: np.ndarray  # each feature's reference code
    last: int

    @classmethod
    def of(cls, n_features: int, shap: bool, pairs: np.ndarray | None, reference: np.ndarray | None) -> Outputs:
        """Number φ by feature, then Φ for each row (f, g) of `pairs`, then δ by feature."""
        square, effects = np.zeros((n_features, n_features), np.int64), np.zeros(n_features, np.int64)
        if shap:
            np.fill_diagonal(square, np.arange(1, n_features + 1))
        if pairs is not None:
            square[*pairs.T] = square.T[*pairs.T] = square.max() + np.arange(1, len(pairs) + 1)
        if reference is None:
            return cls(square, effects, effects, int(square.max()))
        effects += square.max() + np.arange(1, n_features + 1)
        return cls(square, effects, reference.astype(np.int64), int(effects.max()))

    def most(self, n_features: np.ndarray) -> np.ndarray:
        """The most outputs that groups with these numbers of features can have."""
        singles = int(self.shap[0, 0] > 0) + int(self.effects[0] > 0)
        has_pairs = self.last > singles * len(self.effects)
        return singles * n_features + has_pairs * n_features * (n_features - 1) // 2


class Sums(NamedTuple):
    """One group's table in float64. It has a column for each output that it owns, in order of first use."""

    values: np.ndarray  # column after column
    owner: np.ndarray  # each column's output
    column: np.ndarray  # each output's column, if the group owns it
    place: np.ndarray  # where the columns of one slab go in its bundle


def tabulate(
    paths: Paths, groups: Groups, index: Index, leaves: Leaves, outputs: Outputs, shares: np.ndarray
) -> tuple[Batch, float]:
    """Make the tables, whose `columns` hold output numbers.

    `shares` is the background's share of weight at each cell, or empty for path-dependent values.
    With a background, also return what these leaves add to its mean prediction.
    """
    most = outputs.most(groups.n_features)
    slabs = -(-most // WIDTH)
    batch = Batch(
        np.zeros((slabs.sum(), 3), np.int64),
        np.zeros((slabs.sum(), WIDTH), np.uint32),
        lines(slabs @ groups.size, np.float32),
    )
    owner, column = np.zeros((2, outputs.last + 1), np.int64)
    sums = Sums(np.empty((groups.size * most).max()), owner, column, np.zeros(WIDTH, np.int64))
    terms = Terms.empty(paths.depth[leaves.node].max())
    n_slabs, mean = _tabulate(paths, index.first_cell, leaves, outputs, shares, terms, sums, batch)
    return batch._replace(slabs=batch.slabs[:n_slabs]), mean


@inner
def _add(sums: Sums, n_owned: int, output: int, patterns: np.ndarray, by_pattern: np.ndarray) -> int:
    """Add a leaf's values to an output's column, which is opened if it is new. Return the number of columns."""
    own, size = sums.column[output], len(patterns)
    if own >= n_owned or sums.owner[own] != output:
        own = sums.column[output] = n_owned
        sums.owner[own] = output
        n_owned += 1
        for at in range(own * size, (own + 1) * size):
            sums.values[np.uint64(at)] = 0.0
    values = sums.values[own * size :]
    for cell in range(size):
        values[cell] += by_pattern[patterns[cell]]
    return n_owned


@inner
def _sum_leaves(
    paths: Paths, leaves: Leaves, lane: int, outputs: Outputs, shares: np.ndarray, terms: Terms, sums: Sums
) -> tuple[np.int64, float]:
    """Add up one group's leaves. Return its number of columns, and its part of the background's mean prediction."""
    n_owned, mean = np.int64(0), 0.0
    for leaf in range(leaves.first[lane], leaves.first[lane + 1]):
        nodes, d, value = leaves.conditions[leaf], paths.depth[leaves.node[leaf]], paths.value[leaves.node[leaf]]
        patterns = leaves.patterns[leaves.first_pattern[leaf] : leaves.first_pattern[leaf + 1]]
        if len(shares):
            mean += weigh_background(terms, d, value, patterns, shares)
        elif outputs.shap[0, 0]:
            for j in range(d):
                terms.z[j] = paths.share[nodes[j]]
            integrate(terms, d, value)
        for j in range(d):
            feature = paths.feature[nodes[j]]
            for k in range(j, d):
                output = outputs.shap[feature, paths.feature[nodes[k]]]
                if output:
                    if len(shares):
                        background_shap(terms, d, j)
                    else:
                        path_shap(terms, d, j, k)
                    n_owned = _add(sums, n_owned, output, patterns, terms.result)
            if outputs.effects[feature]:
                effect(terms, d, j, value, has(paths.allowed, paths.start[nodes[j]], outputs.reference[feature]))
                n_owned = _add(sums, n_owned, outputs.effects[feature], patterns, terms.result)
    return n_owned, mean


@inner
def _join(columns: np.ndarray, outputs: np.ndarray, place: np.ndarray) -> bool:
    """Find each output a place among a bundle's columns, where free ones hold 0. Takes none unless all fit."""
    taken = 0
    while taken < WIDTH and columns[taken]:
        taken += 1
    free = taken
    for own in range(len(outputs)):
        place[own] = 0
        while place[own] < taken and columns[place[own]] != outputs[own]:
            place[own] += 1
        if place[own] == taken:
            place[own] = free
            free += 1
    if free > WIDTH:
        return False
    for own in range(len(outputs)):
        columns[place[own]] = outputs[own]
    return True


@kernel
def _tabulate(
    paths: Paths,
    first_cell: np.ndarray,
    leaves: Leaves,
    outputs: Outputs,
    shares: np.ndarray,
    terms: Terms,
    sums: Sums,
    batch: Batch,
) -> tuple[int, float]:
    """Cut each group's sums into slabs. A slab joins the open bundle if it fits, and else opens another."""
    slab = bundle = first_row = 0
    mean = 0.0
    for lane in range(len(first_cell) - 1):
        size = first_cell[lane + 1] - first_cell[lane]
        n_owned, own_mean = _sum_leaves(paths, leaves, lane, outputs, shares[first_cell[lane] :], terms, sums)
        mean += own_mean
        for first in range(0, n_owned, WIDTH):
            owners = sums.owner[first : min(first + WIDTH, n_owned)]
            if slab % RUN == 0 or not _join(batch.columns[bundle], owners, sums.place):
                bundle = slab
                _join(batch.columns[bundle], owners, sums.place)
            batch.slabs[slab, 0], batch.slabs[slab, 1], batch.slabs[bundle, 2] = lane, first_row, slab + 1
            for own in range(len(owners)):
                column, values = sums.place[own], sums.values[(first + own) * size :]
                for cell in range(size):
                    batch.table[np.uint64(first_row + cell), column] = values[cell]
            slab += 1
            first_row += size
    return slab, mean
