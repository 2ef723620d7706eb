"""How each kind of target is modelled. Every model predicts a logarithm."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import xlogy


@dataclass(frozen=True)
class Family:
    objective: str
    power: float | None  # of the Tweedie variance function; None for squared error on the log

    @property
    def params(self) -> dict[str, Any]:
        tweedie = {"tweedie_variance_power": self.power} if self.objective == "reg:tweedie" else {}
        return {"objective": self.objective, **tweedie}

    def label(self, actual: np.ndarray) -> np.ndarray:
        return np.log(actual) if self.power is None else actual

    def base_score(self, log_predicted: float) -> float:
        """A log prediction on the scale of the label, as XGBoost takes it."""
        return log_predicted if self.power is None else float(np.exp(log_predicted))

    def constant(self, actual: np.ndarray, weight: np.ndarray) -> float:
        """The best single log prediction."""
        mean = float(np.average(self.label(actual), weights=weight))
        return mean if self.power is None else float(np.log(mean))

    def deviance(self, actual: np.ndarray, log_predicted: np.ndarray | float) -> np.ndarray:
        """Each row's deviance at unit weight."""
        y, p, eta = actual, self.power, np.asarray(log_predicted, np.float64)
        if p is None:
            return (np.log(y) - eta) ** 2
        mu = np.exp(eta)
        if p == 1:
            return 2 * (xlogy(y, y) - y * eta - y + mu)
        if p == 2:
            return 2 * (eta - np.log(y) + y / mu - 1)
        return 2 * (y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p))

    def score(self, label: np.ndarray, eta: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient of the log likelihood at the log prediction `eta`, and its expected information."""
        if self.power is None:
            return weight * (label - eta), weight
        mu = np.exp(eta)
        information = weight * mu ** (2 - self.power)
        return information * (label / mu - 1), information

    def curvature(self, log_predicted: np.ndarray | float) -> np.ndarray:
        """The expected second derivative of half the deviance: how much a row tells the model."""
        return np.exp(np.asarray(log_predicted, np.float64) * (0 if self.power is None else 2 - self.power))


FAMILIES = {
    "rate_on_line": Family("reg:squarederror", None),
    "premium": Family("reg:squarederror", None),
    "frequency": Family("count:poisson", 1),
    "severity": Family("reg:gamma", 2),
    "pure_premium": Family("reg:tweedie", 1.5),
    "risk_premium": Family("reg:tweedie", 1.5),  # fitted as frequency times severity, and scored as pure premium
}


def outcomes(rows: pa.Table, kind: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each row's actual and weight for each part of the model, by the part's kind.

    A risk premium has two parts, and only claimants have weight in its severity. Other kinds have one.
    """
    actual, weight = rows["__actual"].to_numpy(), rows["__weight"].to_numpy()
    if kind != "risk_premium":
        return {kind: (actual, weight)}
    claims = rows["__claims"].to_numpy().astype(float)
    severity = np.divide(actual * weight, claims, out=np.ones(len(claims)), where=claims > 0)
    return {"frequency": (claims / weight, weight), "severity": (severity, claims)}
