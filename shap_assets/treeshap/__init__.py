"""Exact path-dependent TreeSHAP by table look-up. docs/engine.md gives the method."""

from shap_assets.treeshap.explainer import Explainer, explain, explain_interactions

__all__ = ["Explainer", "explain", "explain_interactions"]
