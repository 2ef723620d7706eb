"""Exact SHAP tables for insurance portfolios.

The names below load on first use, so that `explain` does not import Dagster and the
command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shap_assets.defs.definitions import build_definitions
    from shap_assets.treeshap import explain, explain_interactions

__all__ = ["build_definitions", "explain", "explain_interactions"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "defs.definitions" if name == "build_definitions" else "treeshap"
    return getattr(import_module(f"{__name__}.{home}"), name)
