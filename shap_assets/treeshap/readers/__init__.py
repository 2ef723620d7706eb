"""Read a fitted model of any supported library, or its native file."""

from typing import Any

from shap_assets.treeshap.readers import catboost, lightgbm, xgboost
from shap_assets.treeshap.readers.base import TreeModel

__all__ = ["TreeModel", "read_file", "read_model"]


def read_model(model: Any, rounds: int | None = None, missing: float | None = None) -> TreeModel:
    """`rounds` and `missing` give what an XGBoost booster does not record."""
    libraries = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    if "xgboost" in libraries:
        return xgboost.Reader.of(model, rounds, missing)
    if rounds is not None or missing is not None:
        raise ValueError("rounds and missing apply only to XGBoost models")
    if "lightgbm" in libraries:
        return lightgbm.Reader.of(model)
    if "catboost" in libraries:
        return catboost.Reader(model)
    raise TypeError(f"model must come from XGBoost, LightGBM or CatBoost, not {type(model).__name__}")


def read_file(library: str, content: bytes, rounds: int | None = None, missing: float | None = None) -> TreeModel:
    """XGBoost and LightGBM are slow to import, so they are not imported until one is asked for its own answer."""
    if library == "xgboost":
        return xgboost.Reader.of_file(content, rounds, missing)
    return lightgbm.Reader.of_file(content) if library == "lightgbm" else catboost.Reader.of_file(content)
