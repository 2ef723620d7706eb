"""How far to trust each bin's own experience: a normal prior on a table's effects.

A prior has a shape S, of (bins, components), and a size τ: the effects are τ S u, for standard
normal u. Independent categories give Bühlmann credibility. A trend with a random bend, or a
random walk, gives Whittaker graduation.

Bin b has precision p_b (its information over the dispersion) and evidence e_b (p_b times the
effect that its own experience suggests). Centre S, which leaves the overall level to the constant,
and rotate it so that Sᵀ diag(p) S is diagonal. Component k then stands alone, with strength λ_k on
that diagonal and score t_k = (Sᵀ e)_k. With no effect t_k has variance λ_k, and under the prior it
has λ_k (1 + τ² λ_k). The log of the ratio of those two normal densities is

    ½ [ τ² t_k² / (1 + τ² λ_k) − log(1 + τ² λ_k) ]

Summed over k, that is the marginal likelihood of the size. The fit gives component k the
credibility Z_k = τ² λ_k / (1 + τ² λ_k).

Thin data cannot settle τ: its likeliest value is often 0, and often absurdly large. For prices, each
size is weighed by its likelihood and its chance beforehand, and τ is set to give the credibility that
is expected over them all. For intervals, τ is the largest size that the data allows.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

SIZES = np.geomspace(1e-4, 30, 60)  # prior standard deviations to try, in log space
USUAL_SIZE = 0.2  # their median beforehand
SLACK = 1.0  # the data allows any size whose log likelihood is this close to the best
MANY_CATEGORIES = 255  # past this, a feature stays out of the trees: its thin levels are mostly noise
MOST_CENTRED = 64  # categories; with more, centring matters little and would make the shape dense
MISSING_SIZE = 0.3
NEGLIGIBLE_CREDIBILITY = 1e-4

type Columns = np.ndarray | sparse.csr_array


class Shape(NamedTuple):
    columns: Columns  # (bins, components), centred and rotated
    strengths: np.ndarray


def rotated(columns: np.ndarray, precision: np.ndarray) -> Shape:
    centred = columns - precision @ columns / (precision.sum() or 1)
    strengths, rotation = np.linalg.eigh((centred.T * precision) @ centred)
    return Shape(centred @ rotation, strengths.clip(0))


def independent(precision: np.ndarray, most_centred: int = MOST_CENTRED) -> Shape:
    if len(precision) <= most_centred:
        return rotated(np.eye(len(precision)), precision)
    return Shape(sparse.eye_array(len(precision), format="csr"), precision)


def walk(x: np.ndarray) -> np.ndarray:
    """A random walk along x: each gap between bins adds a step whose variance is its width."""
    return (x[:, None] > x[None, :-1]) * np.sqrt(np.diff(x))


def bent_line(x: np.ndarray, bend: float) -> np.ndarray:
    """A line, plus a curve whose slope takes a random walk. x has mean 0 and variance 1."""
    hinges = np.maximum(x[:, None] - x[None, :-1], 0) * np.sqrt(np.diff(x))
    hinges -= hinges.mean(axis=0)
    return np.column_stack([x, bend * (hinges - np.outer(x, x @ hinges) / len(x))])


def scales(values: np.ndarray) -> dict[str, np.ndarray]:
    """The standardised scales along which a curve may be smooth, given its bins' ascending mean values."""
    gaps = values - values[0]
    logs = np.log(values) if values[0] > 0 else np.log1p(gaps / gaps[1])
    found = {"value": gaps, "log": logs, "rank": np.arange(len(values), dtype=float)}
    return {name: (x - x.mean()) / x.std() for name, x in found.items()}


def log_likelihoods(strengths: np.ndarray, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The marginal likelihood of each size, against no effect."""
    variance = sizes[:, None] ** 2
    spread = 1 + variance * strengths
    return 0.5 * (variance * scores**2 / spread - np.log(spread)).sum(axis=1)


def log_chances(sizes: np.ndarray, median: float) -> np.ndarray:
    """The half-Cauchy chance of each of some sizes that are even in the log. Its long tail allows any effect."""
    density = sizes / (1 + (sizes / median) ** 2)
    return np.log(density / density.sum())


def credibilities(strengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each size, the mean of the components' Z by their strengths."""
    trust = sizes[:, None] ** 2 * strengths
    return (trust / (1 + trust)) @ strengths / (strengths.sum() or 1)


def size_giving(credibility: float, of_sizes: np.ndarray, sizes: np.ndarray) -> float:
    """The size at which `credibilities`, which are `of_sizes`, would give this one."""
    return float(np.sqrt(np.interp(credibility, np.append(0, of_sizes), np.append(0, sizes**2))))


def _expected_size(strengths: np.ndarray, likelihoods: np.ndarray) -> tuple[float, float]:
    log_weights, of_sizes = likelihoods + log_chances(SIZES, USUAL_SIZE), credibilities(strengths, SIZES)
    total = float(np.logaddexp.reduce(log_weights))
    return total, size_giving(np.exp(log_weights - total) @ of_sizes, of_sizes, SIZES) if of_sizes.any() else USUAL_SIZE


def _largest_size(_: np.ndarray, likelihoods: np.ndarray) -> tuple[float, float]:
    return likelihoods.max(), SIZES[likelihoods >= likelihoods.max() - SLACK].max()


class Leaning(NamedTuple):
    """How a curve's prior is chosen."""

    # From a shape's strengths and the log likelihood of each size: the shape's own log likelihood, and its size.
    size: Callable[[np.ndarray, np.ndarray], tuple[float, float]]
    # A number's scale, and the size of its bend against its trend (None for a walk), with a handicap in log likelihood.
    handicaps: Mapping[tuple[str, float | None], float]


# Prices lean to plain shapes, as the best of many would otherwise be a rough one by chance.
_HANDICAPS = {
    ("value", 0.03): 0.0,
    ("value", 0.3): 1.5,
    ("log", 0.03): 2.0,
    ("log", 0.3): 2.5,
    ("rank", 0.3): 2.5,
    ("value", 3.0): 3.0,
    ("log", 3.0): 3.5,
    ("rank", 3.0): 3.5,
    ("rank", None): 3.5,
}
PLAIN = Leaning(_expected_size, _HANDICAPS)
# Intervals lean the other way, as they must allow for an effect or a bend that the data is too thin to show.
SUPPLE = Leaning(_largest_size, {(scale, bend): float(bend == 0.3) for scale, bend in _HANDICAPS if bend != 0.03})


def curve_root(
    precision: np.ndarray, evidence: np.ndarray, values: np.ndarray | None, leaning: Leaning
) -> sparse.csr_array:
    """τ S for the likeliest shape of a curve. `values` are a number's bin means, without the last bin's: missing."""
    if values is None or len(values) <= 2:
        return sparse.csr_array(_sized(independent(precision), precision, evidence, leaning)[1])

    known, along = precision[:-1], scales(values)
    options = []
    for (scale, bend), handicap in leaning.handicaps.items():
        shape = walk(along[scale]) if bend is None else bent_line(along[scale], bend)
        likelihood, sized = _sized(rotated(shape, known), known, evidence[:-1], leaning)
        options.append((likelihood - handicap, sized))
    root = max(options, key=lambda option: option[0])[1]
    root = root[:, known @ root**2 >= min(NEGLIGIBLE_CREDIBILITY, (known @ root**2).max())]
    whole = np.zeros((len(precision), root.shape[1] + 1))
    whole[:-1, :-1], whole[-1, -1] = root, MISSING_SIZE
    return sparse.csr_array(whole)


def _sized(shape: Shape, precision: np.ndarray, evidence: np.ndarray, leaning: Leaning) -> tuple[float, np.ndarray]:
    """Return the shape's log likelihood, and the shape times its size."""
    centred = evidence - precision * evidence.sum() / (precision.sum() or 1)
    likelihood, size = leaning.size(shape.strengths, log_likelihoods(shape.strengths, shape.columns.T @ centred, SIZES))
    return likelihood, shape.columns * size
