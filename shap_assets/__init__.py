"""Exact SHAP tables for insurance portfolios. docs/python.md is the reference.

The names below load on first use, so that `explain` does not import Dagster and the
command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shap_assets.api import demo, init, lift_rollback, open, refresh, releases, rollback
    from shap_assets.book import Book
    from shap_assets.defs.definitions import build_definitions
    from shap_assets.errors import UserError
    from shap_assets.treeshap import explain, explain_interactions

__all__ = [
    "Book",
    "UserError",
    "build_definitions",
    "demo",
    "explain",
    "explain_interactions",
    "init",
    "lift_rollback",
    "open",
    "refresh",
    "releases",
    "rollback",
]

_HOMES = {  # of the names that are not in api.py
    "Book": "book",
    "UserError": "errors",
    "build_definitions": "defs.definitions",
    "explain": "treeshap",
    "explain_interactions": "treeshap",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
