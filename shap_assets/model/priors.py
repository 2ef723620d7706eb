"""How far to trust each bin's own experience: a Gaussian prior on a feature's curve.

Categories are independent, which is Bühlmann credibility. A number's curve is a trend plus a
random bend, or a random walk, which is Whittaker graduation. The shape and size of each prior
are those under which the data is likeliest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SIZES = np.geomspace(1e-4, 30, 60)  # prior standard deviations to try, in log space
SLACK = 1.0  # of sizes this close in log likelihood, the largest is taken: it shrinks least
MISSING_SIZE, CONSTANT_SIZE = 0.3, 30.0
SHAPES = [("rank", None), *((axis, bend) for axis in ("value", "log", "rank") for bend in (0.3, 3.0))]


@dataclass(frozen=True)
class Prior:
    """The last bin is for missing values. With no `axis`, the bins are independent."""

    size: float
    axis: list[float] | None = None  # each bin's place along the curve
    bend: float | None = None  # relative to the trend; None for a random walk

    @cached_property
    def root(self) -> np.ndarray:
        """R such that the curve is R u for standard normal u."""
        shape = self.size * _shape(np.array(self.axis), self.bend)
        root = np.zeros((len(shape) + 1, shape.shape[1] + 2))
        root[:-1, 2:], root[-1, 1], root[:, 0] = shape, MISSING_SIZE, CONSTANT_SIZE
        return root

    def draw(self, bins: int, rng: np.random.Generator) -> np.ndarray:
        if self.axis is None:
            return self.size * rng.normal(size=bins)
        return self.root[:, 1:] @ rng.normal(size=self.root.shape[1] - 1)

    def posterior(self, precision: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """The likeliest curve, given each bin's precision, and its precision times its own estimate."""
        if self.axis is None:
            total = precision + self.size**-2
            centre = (evidence / total).sum() / (precision / total).sum()
            return centre + (evidence - precision * centre) / total
        system = (self.root.T * precision) @ self.root + np.eye(self.root.shape[1])
        return self.root @ np.linalg.solve(system, self.root.T @ evidence)


def _shape(axis: np.ndarray, bend: float | None) -> np.ndarray:
    x = (axis - axis.mean()) / axis.std()
    width, beyond = np.sqrt(np.diff(x)), x[:, None] - x[None, :-1]
    if bend is None:
        steps = (beyond > 0) * width
        return steps - steps.mean(axis=0)
    hinges = np.maximum(beyond, 0) * width
    hinges -= hinges.mean(axis=0)
    return np.column_stack([x, bend * (hinges - np.outer(x, x @ hinges) / len(x))])


def _best_size(strengths: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """Return a log likelihood and a size, where each score has variance 1 + size² × its strength."""
    variance = 1 + np.outer(SIZES**2, strengths)
    likelihood = -0.5 * (np.log(variance) + scores**2 / variance - scores**2).sum(axis=1)
    return likelihood.max(), float(SIZES[likelihood >= likelihood.max() - SLACK].max())


def choose_prior(precision: np.ndarray, evidence: np.ndarray, values: np.ndarray | None) -> Prior:
    """`values` are a numeric feature's bin means; None for categories."""
    if values is not None and len(values) > 2:
        precision, evidence = precision[:-1], evidence[:-1]
    weight = np.sqrt(precision)
    scores = (evidence - precision * evidence.sum() / precision.sum()) / np.where(weight > 0, weight, 1)
    if values is None or len(values) <= 2:
        return Prior(_best_size(precision, scores)[1])

    shift = 0 if values[0] > 0 else values[1] - 2 * values[0]
    axes = {"value": values, "log": np.log(values + shift), "rank": np.arange(len(values), dtype=float)}
    options = []
    for axis, bend in SHAPES:
        shape = _shape(axes[axis], bend)
        centred = weight[:, None] * (shape - precision @ shape / precision.sum())
        strengths, directions = np.linalg.eigh(centred @ centred.T)
        likelihood, size = _best_size(strengths.clip(0), scores @ directions)
        options.append((likelihood, Prior(size, axes[axis].tolist(), bend)))
    return max(options, key=lambda option: option[0])[1]
