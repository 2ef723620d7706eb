"""Read a fitted model of any supported library."""

from importlib import import_module
from typing import Any

from shap_assets.treeshap.readers.base import TreeModel

__all__ = ["TreeModel", "read_model"]


def read_model(model: Any) -> TreeModel:
    libraries = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    for library in libraries & {"xgboost", "lightgbm", "catboost"}:
        return import_module(f"{__name__}.{library}").Reader(model)
    raise TypeError(f"model must come from XGBoost, LightGBM or CatBoost, not {type(model).__name__}")
