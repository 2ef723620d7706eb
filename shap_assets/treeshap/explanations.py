"""The public calls, which check their results and hand them over as shap does."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from shap_assets.treeshap.explainer import Explainer
from shap_assets.treeshap.inputs import as_rows, is_frame, take_rows
from shap_assets.treeshap.readers import read_model, xgboost

if TYPE_CHECKING:
    import shap

MAX_LABELLED_ROWS = 50_000  # labels for shap's plots cost a Python object a value
CHECKED_ROWS = 32
TOLERANCE = 1e-4  # of the size of the terms that are added up


def explain(
    model: Any,
    X: Any,
    background: Any = None,
    background_weight: Any = None,
    *,
    rounds: int | None = None,
    missing: float | None = None,
) -> "shap.Explanation":
    """Split each row's raw prediction into one exact SHAP value a feature.

    `model` is an XGBoost, LightGBM or CatBoost model. `X` is a pandas, polars or Arrow table, matched
    to the model by column name and category label, or an array in the model's order. The values have
    shape (rows, features), with a further axis if the model has several outputs.

    They are path-dependent, unless `background` gives rows to compare with. Then they are interventional,
    against every one of those rows, and the base value is their mean raw prediction, weighted by
    `background_weight`.

    For an XGBoost booster, `rounds` says how many rounds to use, and `missing` what stood for a missing value.
    """
    if background is None and background_weight is not None:
        raise ValueError("background_weight needs a background")
    explainer, X = _explainer(model, rounds, missing), as_rows(X)
    if background is None:
        return _explanation(explainer, X, *explainer.values(X))
    background = _coded_alike(explainer, X, as_rows(background, "background"))
    return _explanation(explainer, X, *explainer.against(X, background, background_weight))


def explain_interactions(
    model: Any, X: Any, *, rounds: int | None = None, missing: float | None = None
) -> "shap.Explanation":
    """Split each path-dependent SHAP value into a main effect and halves of pairwise interactions.

    The values have shape (rows, features, features), with main effects on the diagonal.
    """
    explainer, X = _explainer(model, rounds, missing), as_rows(X)
    return _explanation(explainer, X, *explainer.interactions(X))


def _explainer(model: Any, rounds: int | None, missing: float | None) -> Explainer:
    read = read_model(model, rounds, missing)
    # A wrapper predicts up to its best iteration, but a bare booster with all its trees.
    unsettled = rounds is None and not hasattr(model, "get_booster")
    if isinstance(read, xgboost.Reader) and unsettled and read.rounds < read.all_rounds:
        warnings.warn(
            f"explaining the booster's first {read.rounds} rounds, up to its best_iteration, though its own "
            f"predict uses all {read.all_rounds}: pass rounds= to choose",
            stacklevel=3,
        )
    return Explainer(read)


def _coded_alike(explainer: Explainer, X: Any, background: Any) -> Any:
    """Where a model keeps no labels, a column's own codes are used. So the background must take those of X."""
    inputs = explainer.inputs
    if not (explainer.engines and is_frame(X) and is_frame(background)) or inputs.unplaced:
        return background
    background = background.copy(deep=False)
    for j, (ours, theirs) in enumerate(zip(*map(inputs.positions, (X.columns, background.columns)), strict=True)):
        if j in inputs.categorical and j not in inputs.labels and X.dtypes.iloc[ours].name == "category":
            given, labels = background.iloc[:, theirs].astype("category"), X.iloc[:, ours].cat.categories
            if unknown := sorted(set(given.dropna().unique()) - set(labels)):
                raise ValueError(
                    f"the model keeps no labels for {given.name!r}, and the background has {unknown[:5]}, which are "
                    "not among the categories of X: give both columns the categories used in training"
                )
            background.isetitem(theirs, given.cat.set_categories(labels))
    return background


def _check(explainer: Explainer, X: Any, values: np.ndarray, expected: np.ndarray) -> None:
    """Compare a sample with the model's own prediction, in case a library does something that its file hides."""
    rows = slice(None, None, -(-len(X) // CHECKED_ROWS))
    terms = values[rows].reshape(len(values[rows]), -1, len(expected))
    with warnings.catch_warnings(action="ignore"):  # of unseen labels, which have been reported once
        theirs = np.reshape(explainer.model.raw_prediction(take_rows(X, rows)), (len(terms), -1))
    gap = np.abs(terms.sum(axis=1, dtype=np.float64) + expected - theirs)
    if not gap.max() <= TOLERANCE * max(1, np.abs(terms).sum(axis=1).max() + np.abs(expected).max()):
        reason = (
            f"its objective, {explainer.model.objective}, is not a plain sum of trees"
            if explainer.engines
            else "CatBoost's own add up only for its default grow_policy, SymmetricTree"
        )
        raise ValueError(f"the SHAP values miss the model's own prediction by {gap.max():.2g}: {reason}")


def _explanation(explainer: Explainer, X: Any, values: np.ndarray, expected: np.ndarray) -> "shap.Explanation":
    import shap
    from slicer import Obj

    if len(X):
        _check(explainer, X, values, expected)
    base = np.tile(expected, (len(X), 1))
    if len(expected) == 1:
        values, base = values[..., 0], base[:, 0]
    if not is_frame(X):
        return shap.Explanation(values, base, X, feature_names=explainer.inputs.names)
    frame = X.iloc[:, explainer.inputs.positions(X.columns)]
    if not explainer.engines:
        return shap.Explanation(values, base, frame.to_numpy(), feature_names=list(map(str, frame.columns)))
    labels = None
    if (explainer.inputs.categorical or explainer.inputs.unplaced) and len(X) <= MAX_LABELLED_ROWS:
        labels = Obj(frame[:1].to_numpy())  # shap visits every cell to find the axes, so show it one row
        labels.o = frame.to_numpy()
    data = np.array(explainer.inputs.columns(X)).T
    return shap.Explanation(values, base, data, labels, feature_names=list(map(str, frame.columns)))
