"""Tabulate the SHAP values of a batch of groups.

Take a leaf of value v whose path uses d features, and let S be those on which a row agrees
with the path. With z the cover shares, c_j = 1 − z_j for j in S and −1 otherwise,

    φ_j  = v c_j · Z(S) · U_1(S − j)            Z(S)   = Π_{k ∉ S} z_k
    Φ_jk = v c_j c_k · Z(S) · U_2(S − j − k)/2  U_m(S) = ∫₀¹ (1 − t)^(d − |S| − m) Π_{k ∈ S} (z_k (1 − t) + t) dt

The integrand is a polynomial of degree under d, so Gauss–Legendre on ⌈d/2⌉ points is exact.
"""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import kernel
from shap_assets.treeshap.groups import MAX_DEPTH, MAX_ROWS, Classes, admit, clear
from shap_assets.treeshap.lookup import RUN, Batch
from shap_assets.treeshap.paths import Paths, conditions, has
from shap_assets.treeshap.tiles import WIDTH


def _quadrature() -> np.ndarray:
    """Points and weights on [0, 1], as [n, 0 or 1, point], for n points."""
    rules = np.zeros((MAX_DEPTH // 2 + 2, 2, MAX_DEPTH // 2 + 1))
    for n in range(1, len(rules)):
        points, weights = np.polynomial.legendre.leggauss(n)
        rules[n, :, :n] = (points + 1) / 2, weights / 2
    return rules


QUADRATURE = _quadrature()


class Leaf(NamedTuple):
    """Working space for one leaf. A set S is a bit mask, called a pattern."""

    nodes: np.ndarray  # its conditions
    z: np.ndarray
    terms: np.ndarray  # by pattern: v Z, U_1, U_2, and two rows of scratch
    pattern: np.ndarray  # uint16, by table row

    @classmethod
    def empty(cls, depth: int) -> "Leaf":
        return cls(
            np.zeros(MAX_DEPTH, np.int64), np.zeros(MAX_DEPTH), np.empty((5, 1 << depth)), np.empty(MAX_ROWS, np.uint16)
        )


@kernel
def _integrate(z: np.ndarray, d: int, value: float, terms: np.ndarray, rules: np.ndarray) -> None:
    """Fill in v Z, U_1 and U_2 for every pattern, by doubling."""
    scale, first, second, product = terms[0], terms[1], terms[2], terms[3]
    scale[0] = value
    for j in range(d):
        for s in range(1 << j):
            scale[s + (1 << j)] = scale[s]
            scale[s] *= z[j]
    for s in range(1 << d):
        first[s] = second[s] = 0.0
    points = (d + 1) // 2
    for q in range(points):
        t = rules[points, 0, q]
        inverse = 1 / (1 - t)
        product[0] = rules[points, 1, q] * inverse
        for _ in range(d):
            product[0] *= 1 - t
        for j in range(d):
            factor = z[j] + t * inverse
            for s in range(1 << j):
                product[s + (1 << j)] = product[s] * factor
        for s in range(1 << d):
            first[s] += product[s]
            second[s] += product[s] * inverse


@kernel
def _patterns(paths: Paths, classes: Classes, used: np.ndarray, leaf: Leaf, d: int) -> None:
    """Work out the leaf's pattern at each row of the group's table."""
    pattern = leaf.pattern
    pattern[0], stride = 0, 1
    for feature in used:
        j = 0
        while j < d and paths.feature[leaf.nodes[j]] != feature:
            j += 1
        first = classes.start[feature]
        for c in range(classes.counts[feature] - 1, -1, -1):
            bit = 0
            if j < d:
                shift = paths.start[leaf.nodes[j]] - first
                for word in range(first, classes.start[feature + 1]):
                    if classes.bits[c, word] & paths.allowed[word + shift]:
                        bit = 1 << j
            for row in range(stride):
                pattern[np.uint64(c * stride + row)] = pattern[row] | bit
        stride *= classes.counts[feature]


@kernel
def _add_term(leaf: Leaf, d: int, j: int, k: int, column: np.ndarray) -> None:
    """Add φ_j if k is j, else Φ_jk, to a column of the table."""
    terms, pattern = leaf.terms, leaf.pattern
    c_j, c_k, others = 1 - leaf.z[j], 1 - leaf.z[k], ~(1 << j | 1 << k)
    for s in range(1 << d):
        term = terms[0, s] * (c_j if s >> j & 1 else -1.0)
        if j == k:
            terms[4, s] = term * terms[1, np.uint64(s & others)]
        else:
            terms[4, s] = term * (c_k if s >> k & 1 else -1.0) * terms[2, np.uint64(s & others)] / 2
    for row in range(len(column)):
        column[row] += terms[4, pattern[row]]


@kernel
def _index(classes: Classes, used: np.ndarray, steps: np.ndarray, lane: int) -> int:
    """Record what each code adds to the group's table index, and return the table's size."""
    stride = 1
    for feature in used:
        first = classes.start[feature]
        for c in range(1, classes.counts[feature]):
            bits = classes.bits[c]
            for word in range(first, classes.start[feature + 1]):
                if bits[word]:
                    for code in range(64 * word, 64 * word + 64):
                        if has(bits, 0, code):
                            steps[code, lane] = c * stride
        stride *= classes.counts[feature]
    return stride


@kernel
def _join(columns: np.ndarray, owned: np.ndarray, where: np.ndarray) -> bool:
    """Find each owned output a column of a bundle, where free ones hold 0. Takes none unless all fit."""
    taken = 0
    while taken < WIDTH and columns[taken]:
        taken += 1
    free = taken
    for own in range(len(owned)):
        where[own] = 0
        while where[own] < taken and columns[where[own]] != owned[own] + 1:
            where[own] += 1
        if where[own] == taken:
            where[own] = free
            free += 1
    if free > WIDTH:
        return False
    for own in range(len(owned)):
        columns[where[own]] = owned[own] + 1
    return True


@kernel
def tabulate(
    paths: Paths,
    classes: Classes,
    leaf: Leaf,
    subtrees: np.ndarray,
    outputs: np.ndarray,
    rules: np.ndarray,
    batch: Batch,
    sums: np.ndarray,
    place: np.ndarray,
) -> int:
    """Fill a batch's steps, slabs and table, and its columns with outputs counted from 1. Return the number of slabs.

    `outputs[f, g]` numbers a feature (f = g) or a pair, and is negative if that is unwanted.
    """
    features, owned, where = place[0], place[1], place[3]  # the group's features, and its outputs
    slabs, table = batch.slabs, batch.table
    n_slabs = bundle = filled = lane = opening = 0
    while opening < len(subtrees):
        closing = opening + 1
        while closing < len(subtrees) and not subtrees[closing, 1]:
            closing += 1
        clear(classes.counts)
        for at in range(opening, closing):
            admit(paths, classes, subtrees[at, 0], np.int64(1), np.int64(MAX_ROWS))
        n_used = 0
        for feature in range(len(outputs)):
            if classes.counts[feature]:
                features[n_used] = feature
                n_used += 1
        used = features[:n_used]
        size = _index(classes, used, batch.steps, lane)

        n_owned = 0
        for at in range(opening, closing):
            for node in range(subtrees[at, 0], paths.end[subtrees[at, 0]]):
                if paths.end[node] > node + 1:
                    continue
                d = conditions(paths.parent, paths.feature, node, leaf.nodes)
                for j in range(d):
                    leaf.z[j] = paths.share[leaf.nodes[j]]
                _integrate(leaf.z, d, paths.value[node], leaf.terms, rules)
                _patterns(paths, classes, used, leaf, d)
                for j in range(d):
                    for k in range(j, d):
                        output = outputs[paths.feature[leaf.nodes[j]], paths.feature[leaf.nodes[k]]]
                        if output < 0:
                            continue
                        own = place[2, output]
                        if own >= n_owned or owned[own] != output:
                            own = place[2, output] = n_owned
                            owned[own] = output
                            n_owned += 1
                            for row in range(size):
                                sums[own * size + row] = 0.0
                        _add_term(leaf, d, j, k, sums[own * size : (own + 1) * size])

        for first in range(0, n_owned, WIDTH):
            part = owned[first : min(first + WIDTH, n_owned)]
            if n_slabs % RUN == 0 or not _join(batch.columns[bundle], part, where):
                bundle = n_slabs
                _join(batch.columns[bundle], part, where)
            slabs[n_slabs, 0], slabs[n_slabs, 1], slabs[bundle, 2] = lane, filled, n_slabs + 1
            for own in range(len(part)):
                column, values = where[own], sums[(first + own) * size :]
                for row in range(size):
                    table[np.uint64(filled + row), column] = values[row]
            n_slabs += 1
            filled += size
        lane += 1
        opening = closing
    return n_slabs
