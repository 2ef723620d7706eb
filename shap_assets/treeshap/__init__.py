"""Exact TreeSHAP by table look-up. docs/engine.md gives the method."""

from shap_assets.treeshap.explainer import Explainer
from shap_assets.treeshap.explanations import explain, explain_interactions

__all__ = ["Explainer", "explain", "explain_interactions"]
