"""Train the model of a book of policies."""

import re
import warnings
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError, library_message
from shap_assets.model import training
from shap_assets.model.additive import fit_additive
from shap_assets.model.features import Feature, matrix
from shap_assets.model.pricing import PricingModel
from shap_assets.model.sample import Sample
from shap_assets.model.targets import FAMILIES, Family
from shap_assets.settings.features import FeatureKind
from shap_assets.settings.model import Model


def training_sample(rows: pa.Table, features: list[Feature]) -> Sample:
    training = ~rows["__holdout"].to_numpy()
    actual, weight, unit = (rows[name].to_numpy()[training] for name in ("__actual", "__weight", "__unit"))
    categorical = tuple(feature.kind == "categorical" for feature in features)
    return Sample(matrix(features, rows)[training], categorical, actual, weight, unit)


def _features(rows: pa.Table, kinds: dict[str, FeatureKind]) -> list[Feature]:
    training = pc.invert(rows["__holdout"])
    return [
        Feature(name, kind, position, sorted(rows[name].filter(training).unique().drop_null().to_pylist()))
        if kind == "categorical"
        else Feature(name, kind, position)
        for position, (name, kind) in enumerate(kinds.items())
    ]


def train(rows: pa.Table, kind: str, kinds: dict[str, FeatureKind], settings: Model) -> PricingModel:
    """Fit the rows that are not in the holdout. `rows` has the features and the outcome columns."""
    family, features = FAMILIES[kind], _features(rows, kinds)
    sample = training_sample(rows, features)
    if len(sample) < 2 or not sample.actual.any():
        raise UserError(
            f"the {len(sample)} training rows have nothing to learn from: add policies, or ones with claims"
        )
    monotone = [settings.monotone.get(name, 0) for name in kinds]
    if settings.rounds:
        params = training.common_params(family, sample, monotone) | settings.params
        _check_params(params, sample, family)
        recipe = training.Recipe(params, settings.rounds)
    else:
        recipe = training.tune(family, sample, monotone)
    additive = fit_additive(family, sample, monotone) if recipe.curves else None
    booster = training.fit(recipe, family, sample, additive)
    if not any(re.search(r"[\[\]<]", feature.name) for feature in features):  # XGBoost refuses these
        booster.feature_names = [feature.name for feature in features]
    return PricingModel("xgboost", bytes(booster.save_raw("json")), asdict(recipe), features)


def _check_params(params: dict[str, Any], sample: Sample, family: Family) -> None:
    """Fit one tree on a few rows, since XGBoost only warns of a misspelt parameter."""
    few = sample[np.arange(min(len(sample), 100))]
    recipe = training.Recipe(params | {"validate_parameters": True}, 1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            training.fit(recipe, family, few)
        except ValueError as error:
            raise UserError(f"[model] params: {library_message(error)}") from None
    for warning in caught:
        if unused := re.search(r"{(.*)} are not used", str(warning.message)):
            raise UserError(f"[model] params: XGBoost has no use for {unused[1].strip()}")
