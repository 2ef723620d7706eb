"""Checks that the SHAP values, and the tables made from them, are right."""

import numpy as np
import pyarrow as pa

from shap_assets.factors.explaining import Explained
from shap_assets.model.pricing import PricingModel
from shap_assets.verdict import Verdict

TOLERANCE = 1e-4
REFERENCE_ROWS = 200


def _largest(gaps: np.ndarray) -> float:
    return float(np.nan_to_num(np.abs(gaps), nan=np.inf).max(initial=0))


def _shap(table: pa.Table) -> list[pa.ChunkedArray]:
    return [table[name] for name in table.column_names if name.startswith("__shap_")]


def shap_adds_up(explained: Explained, predictions: pa.Table) -> Verdict:
    """Baseline plus SHAP equals the model's own log prediction, for every policy."""
    gaps = explained.baseline - predictions["__log_predicted"].to_numpy()
    for column in _shap(explained.book):
        gaps += column.to_numpy()
    gap = _largest(gaps)
    return Verdict(gap <= TOLERANCE, gap, f"Baseline plus SHAP is within {gap:.1e} of the model's log prediction")


def agrees_with_shap(rows: pa.Table, model: PricingModel, explained: Explained, predictions: pa.Table) -> Verdict:
    """A sample of the SHAP values and predictions equals those of the model's own library, which shap calls."""
    chosen = np.arange(0, len(rows), -(-len(rows) // REFERENCE_ROWS))
    sample, ours = rows.take(chosen), np.array(_shap(explained.book.take(chosen))).T
    predicted = predictions["__log_predicted"].to_numpy()[chosen]
    gap = max(_largest(ours - model.reference_shap(sample)), _largest(predicted - model.reference_prediction(sample)))
    return Verdict(
        gap <= TOLERANCE, gap, f"The largest difference from the model's own library on a sample is {gap:.1e}"
    )


def importance_sums_to_one(importance: pa.Table) -> Verdict:
    """In every peer group, the features' importances sum to 1."""
    group = importance["__grp"].to_numpy()
    sums, sizes = (np.bincount(group, importance[name].to_numpy()) for name in ("importance", "mean_abs_shap"))
    gap = _largest(sums[sizes > 0] - 1)  # a model with no splits has no importance to share out
    outcome = "sum to 1 in every peer group" if gap <= 1e-9 else f"are {gap:.1e} away from summing to 1 in a peer group"
    return Verdict(gap <= 1e-9, gap, f"Importances {outcome}")
