"""The mean over one set of rows of SHAP values against another, for many such pairs, with no look-up.

In the terms of formulas.py, let M_A(S) be side A's share of weight that meets all of a leaf's conditions
in S. Taking the features S from A and the others from B is worth g(S) = v M_A(S) M_B(D − S), so

    mean φ_j = Σ_{S ∋ j} (w(|S| − 1) + w(|S|)) g(S) − Σ_S w(|S|) g(S)

Each side is counted once by cell. The rest is done for a panel of SIDES sides at once, each against
the one before it, so the periods of a peer group share their counts.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.codes import Coded, blank_codes
from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.curves import Curve
from shap_assets.treeshap.formulas import SET_SIZE, SHAPLEY_WEIGHTS
from shap_assets.treeshap.groups import Classes, Groups
from shap_assets.treeshap.layout import Index, Leaves, lay_out
from shap_assets.treeshap.lookup import COUNT_ROWS, count
from shap_assets.treeshap.paths import Paths
from shap_assets.treeshap.tasks import each, lines, pack, parallel, starts
from shap_assets.treeshap.tiles import LANES
from shap_assets.treeshap.vectors import SIDES, add, repeated, row_of, set_row, shifted, times

# Larger tables mean fewer of them to count a row in, but more cells for each side to clear and add up.
TABLE_ROWS = np.array([256, 1024])
LEAST_SIDE_ROWS = np.array([0, 3500])  # for which each of those is the quicker
MEMBER_BYTES = 160 * 2**20  # codes and weights of the sides in hand
BATCH_PATTERNS = 2**22


class Members(NamedTuple):
    """The rows of some panels, side after side. A panel with too few sides ends in empty ones."""

    codes: np.ndarray
    share: np.ndarray  # of its side's weight
    start: np.ndarray  # where each side's rows begin, then the end

    @classmethod
    def of(cls, coded: Coded, weight: np.ndarray, sides: list[np.ndarray]) -> Members:
        rows, start = np.concatenate(sides), starts([len(side) for side in sides])
        codes = blank_codes(len(coded.codes), len(rows))
        parallel(lambda j: coded.codes[j].take(rows, out=codes[j, : len(rows)], mode="clip"), range(len(codes)))
        return cls(codes, np.concatenate([weight[side] / weight[side].sum() for side in sides]), start)

    def by_side(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce values [..., row] to [..., side]."""
        filled = np.diff(self.start) > 0
        reduced = np.zeros((*values.shape[:-1], len(filled)), values.dtype)
        reduced[..., filled] = function.reduceat(values[..., : self.start[-1]], self.start[:-1][filled], axis=-1)
        return reduced


def mean_shap(
    paths: Paths,
    curves: list[Curve],
    coded: Coded,
    weight: np.ndarray,
    sides: Sequence[np.ndarray],
    pairs: Sequence[tuple[int, int]],
) -> np.ndarray:
    """Return (pairs, features): for each (a, b), the weighted mean over the rows sides[a] of SHAP against sides[b]."""
    means, classes = np.zeros((len(pairs), len(coded.codes))), Classes.of(coded.seen)
    panels = list(_panels(pairs, [len(side) for side in sides]))
    n_rows = np.array([sum(len(sides[side]) for side, _ in panel) for panel in panels])
    tier = np.searchsorted(LEAST_SIDE_ROWS, n_rows / [len(panel) for panel in panels], "right") - 1
    for target in np.unique(tier):
        groups = Groups.plan(paths, classes, int(TABLE_ROWS[target])) if len(paths.end) else None
        chosen = np.flatnonzero(tier == target)
        for run in pack(n_rows[chosen] * (2 * len(coded.codes) + 16), MEMBER_BYTES):
            slots = [slot for at in chosen[run] for slot in [*panels[at], *[(-1, -1)] * SIDES][:SIDES]]
            members = Members.of(coded, weight, [sides[side] if side >= 0 else np.zeros(0, int) for side, _ in slots])
            pair = np.array(slots)[:, 1]
            means[pair[pair >= 0]] = _against_the_side_before(paths, curves, classes, groups, members).T[pair >= 0]
    return means


def _panels(pairs: Sequence[tuple[int, int]], sizes: list[int]) -> Iterator[list[tuple[int, int]]]:
    """List sides of like size together, each with the pair that it forms with the one before, or -1."""
    chains: list[list[tuple[int, int]]] = []
    for pair, (a, b) in enumerate(pairs):
        if not chains or chains[-1][-1][0] != b or len(chains[-1]) == SIDES:
            chains.append([(b, -1)])
        chains[-1].append((a, pair))
    chains.sort(key=lambda chain: sum(sizes[side] for side, _ in chain) / len(chain))
    for run in pack(np.array([len(chain) for chain in chains]), SIDES):
        yield [slot for chain in chains[run] for slot in chain]


def _against_the_side_before(
    paths: Paths, curves: list[Curve], classes: Classes, groups: Groups | None, members: Members
) -> np.ndarray:
    """Return mean φ as [feature, side]."""
    n_features, n_panels = len(members.codes), len(members.start) // SIDES

    def of_batch(batch: Groups) -> np.ndarray:
        index, leaves = lay_out(paths, classes, batch)
        space = Space.of(index, paths.depth[leaves.node].max())
        totals = np.zeros((n_panels, n_features, SIDES))
        _add_panels(paths, index, leaves, members, space, totals)
        return totals

    def of_curve(curve: Curve) -> np.ndarray:
        values = curve.values.take(members.codes[curve.feature, : len(members.share)])
        return members.by_side(np.add, values * members.share)

    means = np.zeros((n_features, n_panels * SIDES))
    if groups:
        batches = map(groups.part, pack(groups.size * groups.n_leaves, BATCH_PATTERNS, LANES))
        means += np.hstack(reduce(np.add, each(of_batch, batches)))
    for curve, level in zip(curves, each(of_curve, curves), strict=True):
        means[curve.feature, 1:] += np.diff(level)

    # A feature with one code on both sides has nothing but rounding errors.
    low, high = members.by_side(np.minimum, members.codes), members.by_side(np.maximum, members.codes)
    means[:, 1:][np.minimum(low[:, 1:], low[:, :-1]) == np.maximum(high[:, 1:], high[:, :-1])] = 0
    return means


class Space(NamedTuple):
    """Working space for one batch of groups."""

    cells: np.ndarray  # uint16 [row, lane]
    counts: np.ndarray  # [side, cell of any group]
    shares: np.ndarray  # [cell of one group, side]
    meets: np.ndarray  # M as [set, side]
    worth: np.ndarray  # [set, side]
    set_size: np.ndarray

    @classmethod
    def of(cls, index: Index, depth: int) -> Space:
        shares, meets, worth = (
            lines(rows, np.float64, 8 * SIDES) for rows in (np.diff(index.first_cell).max(), 1 << depth, 1 << depth)
        )
        counts = np.zeros((SIDES, (index.first_cell[-1] + 1) | 8))  # the sides must not share cache sets
        return cls(lines(COUNT_ROWS, np.uint16), counts, shares, meets, worth, SET_SIZE)


@inner
def _shares_meeting(meets: np.ndarray, d: int, patterns: np.ndarray, shares: np.ndarray) -> None:
    """Find M: total the cells' shares by pattern, then sum over each set's supersets."""
    for s in range(1 << d):
        set_row(meets, s, repeated(0.0))
    for cell in range(len(patterns)):
        set_row(meets, patterns[cell], add(row_of(meets, patterns[cell]), row_of(shares, cell)))
    for j in range(d):
        for block in range(0, 1 << d, 2 << j):
            for s in range(block, block + (1 << j)):
                set_row(meets, s, add(row_of(meets, s), row_of(meets, s + (1 << j))))


@inner
def _add_leaf(paths: Paths, nodes: np.ndarray, value: float, space: Space, totals: np.ndarray) -> None:
    """Add a leaf's mean φ to totals[feature, side]. `nodes` are its conditions."""
    d, meets, worth = len(nodes), space.meets, space.worth
    common = repeated(0.0)
    for s in range(1 << d):
        g = times(row_of(meets, s), shifted(row_of(meets, (1 << d) - 1 - s)))
        inside, outside = SHAPLEY_WEIGHTS[d, space.set_size[s]], SHAPLEY_WEIGHTS[d, space.set_size[s] + 1]
        set_row(worth, s, times(g, repeated(inside + outside)))
        common = add(common, times(g, repeated(-outside)))
    for j in range(d - 1, -1, -1):  # the sets that hold j are the upper half, which then folds onto the lower
        total = common
        for s in range(1 << j):
            upper = row_of(worth, s + (1 << j))
            total = add(total, upper)
            set_row(worth, s, add(row_of(worth, s), upper))
        feature = paths.feature[nodes[j]]
        set_row(totals, feature, add(row_of(totals, feature), times(total, repeated(value))))


@kernel
def _add_panels(paths: Paths, index: Index, leaves: Leaves, members: Members, space: Space, totals: np.ndarray) -> None:
    for panel in range(len(totals)):
        for side in range(SIDES):
            start, stop = members.start[panel * SIDES + side], members.start[panel * SIDES + side + 1]
            count(index, members.codes, members.share, start, stop, space.cells, space.counts[side])
        for lane in range(len(leaves.first) - 1):
            for side in range(SIDES):
                counts = space.counts[side, index.first_cell[lane] : index.first_cell[lane + 1]]
                for cell in range(len(counts)):
                    space.shares[cell, side] = counts[cell]
                    counts[cell] = 0.0
            for leaf in range(leaves.first[lane], leaves.first[lane + 1]):
                d, value = paths.depth[leaves.node[leaf]], paths.value[leaves.node[leaf]]
                patterns = leaves.patterns[leaves.first_pattern[leaf] : leaves.first_pattern[leaf + 1]]
                _shares_meeting(space.meets, d, patterns, space.shares)
                _add_leaf(paths, leaves.conditions[leaf, :d], value, space, totals[panel])
