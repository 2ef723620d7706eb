"""What one leaf adds to each output, for every pattern.

The leaf has value v, and its path has a condition on each of d features, the set D. A row's
pattern A is the set of conditions that it meets. A set is a bit mask, and indexes an array.

Path-dependent SHAP. With z the cover shares, and c_j = 1 − z_j for j in A and −1 otherwise,

    φ_j  = v c_j · Z(A) · U_1(A − j)            Z(A)   = Π_{k ∉ A} z_k
    Φ_jk = v c_j c_k · Z(A) · U_2(A − j − k)/2  U_m(A) = ∫₀¹ (1 − t)^(d − |A| − m) Π_{k ∈ A} (z_k (1 − t) + t) dt

The integrand is a polynomial of degree under d, so Gauss–Legendre on ⌈d/2⌉ points is exact.

SHAP against a background. Let M(S) be the background's share of weight that meets all of S. Taking
the features S from the row and the others from the background is worth v M(D − S) if S ⊆ A, and else 0.
Shapley's formula weighs a coalition by w(|S| − 1) if it holds j, and by −w(|S|) if not, where
w(s) = s! (d − 1 − s)! / d!. So

    φ_j = P(A) − P(A − j) − Q(A − j)    P(A) = v Σ_{S ⊆ A} w(|S| − 1) M(D − S)    Q(A) = v Σ_{S ⊆ A} w(|S|) M(D − S)

Effects. With a_j = 1 if the row meets condition j, and r_j = 1 if the reference value does,

    δ_j = v (a_j − r_j) Π_{k ≠ j} a_k
"""

from math import comb
from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import inner
from shap_assets.treeshap.groups import MAX_DEPTH


def _quadrature() -> np.ndarray:
    """Points and weights on [0, 1], as [n, 0 or 1, point], for n points."""
    rules = np.zeros((MAX_DEPTH // 2 + 2, 2, MAX_DEPTH // 2 + 1))
    for n in range(1, len(rules)):
        points, weights = np.polynomial.legendre.leggauss(n)
        rules[n, :, :n] = (points + 1) / 2, weights / 2
    return rules


def _shapley_weights() -> np.ndarray:
    """w(s) as [d, s + 1]. It is 0 for s = −1 and s = d."""
    weights = np.zeros((MAX_DEPTH + 1, MAX_DEPTH + 2))
    for d in range(1, MAX_DEPTH + 1):
        weights[d, 1 : d + 1] = [1 / (d * comb(d - 1, s)) for s in range(d)]
    return weights


QUADRATURE, SHAPLEY_WEIGHTS = _quadrature(), _shapley_weights()
SET_SIZE = np.bitwise_count(np.arange(1 << MAX_DEPTH))


class Terms(NamedTuple):
    """Working space for one leaf. All but `z` are indexed by pattern."""

    z: np.ndarray
    scale: np.ndarray  # v Z
    first: np.ndarray  # U_1, or P
    second: np.ndarray  # U_2, or Q
    spare: np.ndarray
    result: np.ndarray
    set_size: np.ndarray

    @classmethod
    def empty(cls, depth: int) -> Terms:
        scale, first, second, spare, result = np.empty((5, 1 << depth))
        return cls(np.zeros(MAX_DEPTH), scale, first, second, spare, result, SET_SIZE)


@inner
def integrate(terms: Terms, d: int, value: float) -> None:
    """Fill in v Z, U_1 and U_2. The patterns that hold j follow from those before them, by one more factor."""
    z, scale, first, second, product = terms.z, terms.scale, terms.first, terms.second, terms.spare
    scale[0] = value
    for j in range(d):
        for s in range(1 << j):
            scale[s + (1 << j)] = scale[s]
            scale[s] *= z[j]
    for s in range(1 << d):
        first[s] = second[s] = 0.0
    points = (d + 1) // 2
    for q in range(points):
        t = QUADRATURE[points, 0, q]
        inverse = 1 / (1 - t)
        product[0] = QUADRATURE[points, 1, q] * inverse
        for _ in range(d):
            product[0] *= 1 - t
        for j in range(d):
            factor = z[j] + t * inverse
            for s in range(1 << j):
                product[s + (1 << j)] = product[s] * factor
        for s in range(1 << d):
            first[s] += product[s]
            second[s] += product[s] * inverse


@inner
def path_shap(terms: Terms, d: int, j: int, k: int) -> None:
    """After `integrate`, give φ_j if k is j, else Φ_jk."""
    c_j, c_k, others = 1 - terms.z[j], 1 - terms.z[k], ~(1 << j | 1 << k)
    for s in range(1 << d):
        term = terms.scale[s] * (c_j if s >> j & 1 else -1.0)
        if j == k:
            terms.result[s] = term * terms.first[np.uint64(s & others)]
        else:
            terms.result[s] = term * (c_k if s >> k & 1 else -1.0) * terms.second[np.uint64(s & others)] / 2


@inner
def _sum_subsets(values: np.ndarray, d: int) -> None:
    """Replace each set's value by the sum over its subsets."""
    for j in range(d):
        for block in range(0, 1 << d, 2 << j):
            for s in range(block, block + (1 << j)):
                values[np.uint64(s + (1 << j))] += values[np.uint64(s)]


@inner
def weigh_background(terms: Terms, d: int, value: float, patterns: np.ndarray, shares: np.ndarray) -> float:
    """Fill in P and Q from the background's share at each cell. Return what the leaf adds to its mean prediction."""
    fails_only = terms.spare  # M(D − S): the share that fails no condition outside S
    for s in range(1 << d):
        fails_only[s] = 0.0
    for cell in range(len(patterns)):
        fails_only[np.uint64(patterns[cell] ^ ((1 << d) - 1))] += shares[cell]
    _sum_subsets(fails_only, d)
    for s in range(1 << d):
        terms.first[s] = value * fails_only[s] * SHAPLEY_WEIGHTS[d, terms.set_size[s]]
        terms.second[s] = value * fails_only[s] * SHAPLEY_WEIGHTS[d, terms.set_size[s] + 1]
    _sum_subsets(terms.first, d)
    _sum_subsets(terms.second, d)
    return value * fails_only[0]


@inner
def background_shap(terms: Terms, d: int, j: int) -> None:
    """After `weigh_background`, give φ_j."""
    for s in range(1 << d):
        without = np.uint64(s & ~(1 << j))
        terms.result[s] = terms.first[s] - terms.first[without] - terms.second[without]


@inner
def effect(terms: Terms, d: int, j: int, value: float, reference_meets: bool) -> None:
    """Give δ_j. Only one pattern has any: that which meets the other conditions, and differs from the reference."""
    for s in range(1 << d):
        terms.result[s] = 0.0
    if reference_meets:
        terms.result[(1 << d) - 1 - (1 << j)] = -value
    else:
        terms.result[(1 << d) - 1] = value
