"""Train the model of a book of policies."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xgboost as xgb

from shap_assets.errors import UserError, library_message
from shap_assets.model import boosting, training, trees
from shap_assets.model.features import Feature, matrix
from shap_assets.model.pricing import PricingModel
from shap_assets.model.sample import Sample
from shap_assets.model.targets import FAMILIES, Family, outcomes
from shap_assets.settings.features import FeatureKind
from shap_assets.settings.model import Model


def by_name(features: list[Feature]) -> list[Feature]:
    """The order in which features are fitted, so that the order in which they are listed changes nothing."""
    return sorted(features, key=lambda feature: feature.name)


def part_samples(rows: pa.Table, kind: str, features: list[Feature]) -> dict[str, Sample]:
    """Every row as each part of the model sees it, by its kind. One that it cannot learn from has no weight."""
    X, unit = matrix(features, rows), rows["__unit"].to_numpy()
    categories = tuple(None if feature.categories is None else len(feature.categories) for feature in features)
    return {part: Sample(X, categories, *outcome, unit) for part, outcome in outcomes(rows, kind).items()}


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
    features, in_training = _features(rows, kinds), ~rows["__holdout"].to_numpy()
    # This parameter alone refers to features by their place in the list.
    ordered = features if "interaction_constraints" in settings.params else by_name(features)
    if in_training.sum() < 2 or not rows["__actual"].to_numpy()[in_training].any():
        raise UserError(
            f"the {in_training.sum()} training rows have nothing to learn from: add policies, or ones with claims"
        )
    samples = {part: book[in_training & (book.weight > 0)] for part, book in part_samples(rows, kind, ordered).items()}
    monotone = [settings.monotone.get(feature.name, 0) for feature in ordered]
    trained = {part: _train_part(FAMILIES[part], sample, monotone, settings) for part, sample in samples.items()}
    described = {part: _described(result, ordered) for part, result in trained.items()}

    family, sample = FAMILIES[kind], next(iter(samples.values()))  # the first part has every training row
    if len(trained) == 1:
        level, forest, params = trained[kind].level, trained[kind].trees, described[kind]
    else:  # each part carries its own level, so that a slice of the booster is that part
        level, forest, params = 0.0, [], {"parts": described}
        for result in trained.values():
            forest += [trees.rescaled(result.trees[0], shift=result.level), *result.trees[1:]]
    # The hessian of squared error is the weight already, if every tree saw every row.
    counted = family.power is None and settings.rounds == len(forest) and settings.params.get("subsample", 1) == 1
    positions = [feature.position for feature in ordered]
    booster = trees.assemble(forest, boosting.common_params(family, level, ()), sample, positions, recount=not counted)
    if not any(re.search(r"[\[\]<]", feature.name) for feature in features):  # XGBoost refuses these
        booster.feature_names = [feature.name for feature in features]
    return PricingModel("xgboost", bytes(booster.save_raw("json")), params, features)


def parts(model: PricingModel) -> dict[str, PricingModel]:
    """The frequency and severity models whose log predictions add up to a risk premium's. Empty for any other."""
    if "parts" not in model.params:
        return {}
    booster, split = xgb.Booster(model_file=bytearray(model.content)), model.params["parts"]["frequency"]["trees"]
    return {
        part: PricingModel("xgboost", bytes(booster[span].save_raw()), model.params["parts"][part], model.features)
        for part, span in (("frequency", slice(0, split)), ("severity", slice(split, None)))
    }


def _train_part(family: Family, sample: Sample, monotone: Sequence[int], settings: Model) -> training.Trained:
    if not settings.rounds:
        return training.train_by_default(family, sample, monotone)
    _check_params(family, sample, monotone, settings.params)
    return training.train_as_told(family, sample, monotone, settings.params, settings.rounds)


def _described(trained: training.Trained, features: list[Feature]) -> dict[str, Any]:
    described = asdict(trained.recipe)
    described["params"].pop("monotone_constraints", None)  # it is in the order of fitting
    pairs = [sorted(features[j].name for j in pair) for pair in trained.pairs]
    return described | {"trees": len(trained.trees), "pairs": pairs}


def _check_params(family: Family, sample: Sample, monotone: Sequence[int], given: dict[str, Any]) -> None:
    """Fit one tree on a few rows, since XGBoost only warns of a misspelt parameter."""
    if given.get("booster") == "gblinear":
        raise UserError("[model] params: the booster must be made of trees, so it cannot be gblinear")
    few = sample[np.arange(min(len(sample), 100))]
    params = boosting.common_params(family, 0.0, monotone) | given | {"validate_parameters": True}
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            boosting.grow(family, few, params, 1)
        except ValueError as error:
            raise UserError(f"[model] params: {library_message(error)}") from None
    for warning in caught:
        unused = re.search(r"{(.*)} are not used", str(warning.message))
        if unused:
            raise UserError(f"[model] params: XGBoost has no use for {unused[1].strip()}")
