"""How well predictions match outcomes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shap_assets.model.targets import Family

ROUNDING = 1e-10  # a mean squared log error that is too near the precision of predictions to be judged


@dataclass(frozen=True)
class Scored:
    family: Family
    actual: np.ndarray
    weight: np.ndarray
    log_predicted: np.ndarray
    constant: float  # the log prediction to beat, fitted on the training rows

    def __getitem__(self, rows: np.ndarray) -> Scored:
        return Scored(self.family, self.actual[rows], self.weight[rows], self.log_predicted[rows], self.constant)

    def mean(self, values: np.ndarray) -> float:
        return float(values @ self.weight / self.weight.sum())

    @cached_property
    def losses(self) -> np.ndarray:
        return self.family.deviance(self.actual, self.log_predicted)

    @cached_property
    def constant_losses(self) -> np.ndarray:
        return self.family.deviance(self.actual, self.constant)

    @property
    def varies(self) -> bool:
        """Whether a constant leaves any deviance to explain. A flat-rated book has none."""
        return bool(self.mean(self.constant_losses) > ROUNDING * self.family.curvature(self.constant))

    @property
    def gain(self) -> float:
        """The fall in mean deviance from the constant's."""
        return self.mean(self.constant_losses - self.losses)

    @property
    def gain_error(self) -> float:
        """The standard error of `gain`."""
        scatter = self.weight * (self.constant_losses - self.losses - self.gain)
        return float(np.sqrt(scatter @ scatter) / self.weight.sum())

    def metrics(self) -> dict[str, float | None]:
        return {
            "n_policies": len(self.actual),
            "deviance": self.mean(self.losses),
            "deviance_explained": self.gain / self.mean(self.constant_losses) if self.varies else None,
            "gini": self._gini(),
            "actual_over_expected": ratio(self.mean(self.actual), self.mean(np.exp(self.log_predicted))),
        }

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place among the distinct predictions, and the share of weight below the middle of each."""
        place = np.unique(self.log_predicted, return_inverse=True)[1]
        weight = np.bincount(place, self.weight)
        return place, (np.cumsum(weight) - weight / 2) / weight.sum()

    def _gini(self) -> float | None:
        """Twice the area between the diagonal and the Lorenz curve of actuals, ordered by prediction."""
        place, below = self._ranked
        return ratio(self.mean(self.actual * (2 * below[place] - 1)), self.mean(self.actual))

    def lift(self) -> list[dict[str, Any]]:
        """Ten bands of about equal weight, by prediction. Equal predictions share a band."""
        place, below = self._ranked
        decile = np.minimum(below[place] * 10, 9).astype(int)
        count, weight = np.bincount(decile), np.bincount(decile, self.weight)
        actual, predicted = (np.bincount(decile, self.weight * y) for y in (self.actual, np.exp(self.log_predicted)))
        return [
            {
                "decile": at + 1,
                "n_policies": int(count[at]),
                "weight": weight[at],
                "actual": actual[at] / weight[at],
                "predicted": predicted[at] / weight[at],
            }
            for at in np.flatnonzero(count).tolist()
        ]


def ratio(top: float, bottom: float) -> float | None:
    return top / bottom if bottom > 0 and np.isfinite(top / bottom) else None
