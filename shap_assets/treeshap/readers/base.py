"""What the engine needs to know of a model."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.inputs import Inputs


class TreeModel(ABC):
    inputs: Inputs
    forests: list[Forest]  # one an output; none if the trees have no such form
    n_outputs: int
    objective: str
    link: str  # "identity", "log" or "other": how the raw output relates to the prediction

    @abstractmethod
    def raw_prediction(self, X: Any) -> np.ndarray:
        """Have the library itself predict, before the inverse link."""

    @abstractmethod
    def library_shap(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Make the call that shap makes. Return the values, with the outputs last, and the expected values."""


def split_bias(values: np.ndarray, interactions: bool) -> tuple[np.ndarray, np.ndarray]:
    """Take a library's (rows, outputs, features + 1), in which the last feature is the expected value."""
    values = np.moveaxis(values, 1, -1)
    return (values[:, :-1, :-1], values[0, -1, -1]) if interactions else (values[:, :-1], values[0, -1])
