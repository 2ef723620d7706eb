"""Take a team's own model from its native file."""

import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError, library_message
from shap_assets.model.features import Feature
from shap_assets.model.pricing import PricingModel, load_native
from shap_assets.reading.values import tidy
from shap_assets.settings.features import FeatureKind
from shap_assets.settings.model import Model
from shap_assets.treeshap.readers import TreeModel, read_model

_SIGNATURES = {b"{": "xgboost", b"tree": "lightgbm", b"CBM1": "catboost"}


def adopt(content: bytes, rows: pa.Table, kind: str, kinds: dict[str, FeatureKind], settings: Model) -> PricingModel:
    """Take a model from its native file, if its features and link fit the project."""
    place = f"[model] path {settings.path}"
    library = next((name for start, name in _SIGNATURES.items() if content.lstrip().startswith(start)), None)
    if library is None:
        raise UserError(
            f"{place} is not a native XGBoost (.json, .ubj), LightGBM (.txt) or CatBoost (.cbm) file. "
            "A pickle can run code, so it is never loaded: save the model with its save_model method"
        )
    try:
        model = read_model(load_native(library, content))
    except UserError:
        raise
    except Exception as error:  # each library has its own
        raise UserError(f"{place} cannot be used: {library_message(error)}") from None

    if len(model.forests) > 1:
        raise UserError(f"{place} has {len(model.forests)} outputs, and a pricing model has one")
    if model.link != "log" and not (model.link == "identity" and kind in ("rate_on_line", "premium")):
        raise UserError(
            f"{place} has the objective {model.objective}, whose raw output is not the log of the "
            f"{kind.replace('_', ' ')}: it needs a log link (Poisson, Gamma or Tweedie)"
        )
    if not model.inputs.named:
        raise UserError(f"{place} does not name its features: train it on a DataFrame, or set the names and save it")
    names = list(kinds)
    try:
        ordered = [names[at] for at in model.inputs.positions(names)]
    except ValueError:
        ordered = []
    if len(ordered) != len(names):
        raise UserError(f"{place} has the features {model.inputs.names}, but [features] lists {names}: make them match")

    features = []
    for position, name in enumerate(ordered):
        if (categorical := position in model.inputs.categorical) != (kinds[name] == "categorical"):
            wanted = "categorical" if categorical else "numeric or boolean"
            raise UserError(f"{place} takes {name!r} as {wanted}: list it so in [features]")
        categories = _categories(model, position, name, rows[name], place) if categorical else None
        features.append(Feature(name, kinds[name], position, categories))
    params = {"path": settings.path, "objective": model.objective, "offset": settings.offset}
    return PricingModel(library, content, params, features)


def _categories(model: TreeModel, position: int, name: str, column: pa.ChunkedArray, place: str) -> list[str]:
    found = sorted(pc.unique(column).drop_null().to_pylist())
    if not model.forests:  # CatBoost matches labels itself
        return found
    if position not in model.inputs.labels:
        if all(label.isdecimal() and int(label) < 2**16 for label in found):
            return [str(code) for code in range(max(map(int, found), default=0) + 1)]
        raise UserError(
            f"{place} stores no labels for {name!r}: train it on a pandas categorical, or give that column as its codes"
        )
    labels = [
        tidy(str(int(label) if isinstance(label, float) and label.is_integer() else label))
        for label in model.inputs.labels[position]
    ]
    folded = {label.casefold() for label in labels}
    if len(folded) < len(labels):
        raise UserError(
            f"{place} has categories of {name!r} that differ only in case or spacing: merge them and retrain"
        )
    if found and not folded & {label.casefold() for label in found}:
        raise UserError(f"{place} knows {name!r} as {labels[:5]}, but the data has {found[:5]}: use the same labels")
    return labels
