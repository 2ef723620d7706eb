"""How a set of policies is summed up, so that a comparison and `rate_changes` agree."""

import numpy as np

from shap_assets.comparing import PRICE_KINDS


def typical(actual: np.ndarray, weight: np.ndarray, kind: str) -> float:
    """The geometric mean of prices, which is what their model fits, or the weighted mean of claims."""
    if kind in PRICE_KINDS:
        return float(np.exp(np.average(np.log(actual), weights=weight)))
    return float(np.average(actual, weights=weight))
