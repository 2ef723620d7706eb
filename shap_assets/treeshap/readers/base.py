"""What the engine needs to know of a model."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.inputs import Inputs


class TreeModel(ABC):
    inputs: Inputs
    forests: list[Forest]  # one an output; none if only shap can explain the model
    objective: str
    link: str  # "identity", "log" or "other": how the raw output relates to the prediction
    native: Any  # the library's own object, cut to its best iteration

    @abstractmethod
    def native_input(self, X: Any) -> Any:
        """Arrange X as shap must be given it for this library."""

    @abstractmethod
    def raw_prediction(self, X: Any) -> np.ndarray:
        """Have the library itself predict, before the inverse link."""

    def walked(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The same as `through_shap`, by the quickest way that the library has."""
        return self.through_shap(X, interactions)

    def through_shap(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return shap's values, with the outputs on the last axis, and its expected values."""
        import shap

        explainer, rows = shap.TreeExplainer(self.native), self.native_input(X)
        if interactions:
            values = explainer.shap_interaction_values(rows)
        else:
            values = explainer.shap_values(rows, check_additivity=False)
        expected = np.ravel(explainer.expected_value)
        values = np.stack(values, axis=-1) if isinstance(values, list) else values
        return values.reshape(*values.shape[: 2 + interactions], -1), expected
