"""The two ways to come by a model: train one, or adopt a team's own."""

import re
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError
from shap_assets.model import training
from shap_assets.model.additive import fit_additive
from shap_assets.model.features import Feature
from shap_assets.model.pricing import PricingModel, load_native
from shap_assets.model.sample import Sample
from shap_assets.model.targets import FAMILIES
from shap_assets.portfolio.reading.values import tidy
from shap_assets.project import Project
from shap_assets.treeshap.readers import TreeModel, read_model

_SIGNATURES = {b"{": "xgboost", b"tree": "lightgbm", b"CBM1": "catboost"}


def train(project: Project, features: list[Feature], sample: Sample) -> PricingModel:
    settings, family = project.model, FAMILIES[project.target.kind]
    if len(sample) < 2 or not sample.actual.any():
        raise UserError(
            f"the {len(sample)} training rows have nothing to learn from: add policies, or ones with claims"
        )
    monotone = project.monotone
    if settings.rounds:
        params = training.common_params(family, sample, monotone) | settings.params
        _check_params(params, sample, project)
        recipe = training.Recipe(params, settings.rounds)
    else:
        recipe = training.tune(family, sample, monotone)
    additive = fit_additive(family, sample, monotone) if recipe.curves else None
    booster = training.fit(recipe, family, sample, additive)
    if not any(re.search(r"[\[\]<]", feature.name) for feature in features):  # XGBoost refuses these
        booster.feature_names = [feature.name for feature in features]
    return PricingModel("xgboost", bytes(booster.save_raw("json")), asdict(recipe), features)


def _check_params(params: dict[str, Any], sample: Sample, project: Project) -> None:
    """Fit one tree on a few rows, since XGBoost only warns of a misspelt parameter."""
    few = sample[np.arange(min(len(sample), 100))]
    recipe = training.Recipe(params | {"validate_parameters": True}, 1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            training.fit(recipe, FAMILIES[project.target.kind], few)
        except ValueError as error:
            raise UserError(f"[model] params: {_cause(error)}") from None
    for warning in caught:
        if unused := re.search(r"{(.*)} are not used", str(warning.message)):
            raise UserError(f"[model] params: XGBoost has no use for {unused[1].strip()}")


def _cause(error: Exception) -> str:
    return " ".join(re.sub(r"^\[.*?\] .*?:\d+: ", "", str(error).partition("Stack trace")[0]).split())


def adopt(project: Project, content: bytes, column: Callable[[str], pa.ChunkedArray]) -> PricingModel:
    """Take a model from its native file, if its features and link fit the project."""
    place = f"[model] path {project.model.path}"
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
        raise UserError(f"{place} cannot be used: {_cause(error)}") from None

    if len(model.forests) > 1:
        raise UserError(f"{place} has {len(model.forests)} outputs, and a pricing model has one")
    if model.link != "log" and not (model.link == "identity" and project.target.kind == "rate_on_line"):
        raise UserError(
            f"{place} has the objective {model.objective}, whose raw output is not the log of the "
            f"{project.target.kind.replace('_', ' ')}: it needs a log link (Poisson, Gamma or Tweedie)"
        )
    if not model.inputs.named:
        raise UserError(f"{place} does not name its features: train it on a DataFrame, or set the names and save it")
    kinds = project.features.kinds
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
        categories = _categories(model, position, name, column(name), place) if categorical else None
        features.append(Feature(name, kinds[name], position, categories))
    params = {"path": project.model.path, "objective": model.objective, "offset": project.model.offset}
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
