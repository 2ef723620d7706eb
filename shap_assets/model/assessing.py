"""Predict the whole book, say how good the model is, and describe it."""

import hashlib
import json
import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shap_assets.model.features import Feature
from shap_assets.model.metrics import Scored
from shap_assets.model.pricing import PricingModel
from shap_assets.model.targets import FAMILIES
from shap_assets.reading.values import value_text
from shap_assets.verdict import Verdict

log = logging.getLogger(__name__)
WORST_BALANCE = 1.5


@dataclass(frozen=True)
class Assessment:
    book: pa.Table  # __log_predicted
    model_metrics: pa.Table
    lift: pa.Table
    holdout: dict[str, float] | None  # the gain in deviance, its standard error, and the constant's deviance
    balance: float  # actual over expected


@dataclass(frozen=True)
class Description:
    model: pa.Table
    features: pa.Table
    model_id: str


def scored(rows: pa.Table, log_predicted: np.ndarray, kind: str) -> Scored:
    actual, weight, holdout = (rows[name].to_numpy() for name in ("__actual", "__weight", "__holdout"))
    family = FAMILIES[kind]
    return Scored(family, actual, weight, log_predicted, family.constant(actual[~holdout], weight[~holdout]))


def assess(rows: pa.Table, model: PricingModel, kind: str) -> Assessment:
    """One model of the log rate for the whole portfolio, trained here or the team's own, and its predictions."""
    book, holdout = scored(rows, model.predict(rows), kind), rows["__holdout"].to_numpy()
    splits = {name: book[side] for name, side in _splits(holdout).items()}
    metrics = [
        {"split": name, "metric": metric, "value": None if value is None else float(value)}
        for name, split in splits.items()
        for metric, value in split.metrics().items()
    ]
    held = splits.get("holdout")
    actual, expected = (book.family.constant(y, book.weight) for y in (book.actual, np.exp(book.log_predicted)))
    return Assessment(
        book=pa.table({"__log_predicted": book.log_predicted}),
        model_metrics=pa.Table.from_pylist(metrics),
        lift=pa.Table.from_pylist(held.lift() if held else []),
        holdout={"gain": held.gain, "error": held.gain_error, "constant": held.mean(held.constant_losses)}
        if held and held.varies
        else None,
        balance=float(np.exp(actual - expected)),
    )


def period_metrics(rows: pa.Table, predictions: pa.Table, kind: str, min_level_policies: int) -> pa.Table:
    book = scored(rows, predictions["__log_predicted"].to_numpy(), kind)
    periods, holdout, unit = (rows[name].to_numpy() for name in ("__period", "__holdout", "__unit"))
    metrics = []
    for period in sorted(rows["__period"].unique().drop_null().to_pylist()):
        for split, chosen in _splits(holdout, periods == period).items():
            # Only a few rows need to be looked at, to know that most periods have enough policyholders.
            shown = any(len(np.unique(unit[chosen][:most])) >= min_level_policies for most in (10_000, None))
            for metric, value in book[chosen].metrics().items():
                hidden = not shown and metric != "n_policies"
                metrics.append({"period": period, "split": split, "metric": metric, "value": None if hidden else value})
    columns = {"period": pa.int32(), "split": pa.string(), "metric": pa.string(), "value": pa.float64()}
    return pa.Table.from_pylist(metrics, pa.schema(columns))


def _splits(holdout: np.ndarray, chosen: np.ndarray | bool = True) -> dict[str, np.ndarray]:
    """The chosen rows on each side that has any."""
    return {name: side for name, side in (("train", ~holdout & chosen), ("holdout", holdout & chosen)) if side.any()}


def _unseen(feature: Feature, column: pa.ChunkedArray) -> int:
    count = int(np.isnan(feature.numbers(column.drop_null())).sum()) if feature.kind == "categorical" else 0
    if count:
        log.info(
            "%s policies have a %s that the model has not seen, which counts as missing", f"{count:,}", feature.name
        )
    return count


def describe(rows: pa.Table, model: PricingModel, reference: pa.Table) -> Description:
    features = [
        {
            "feature": feature.name,
            "kind": feature.kind,
            "position": feature.position,
            "categories": feature.categories,
            "n_unseen": _unseen(feature, rows[feature.name]),
            "reference": value_text(reference[feature.name][0].as_py()),
        }
        for feature in model.features
    ]
    stored = {"format": model.format, "content": model.content, "params": json.dumps(model.params)}
    model_id = hashlib.md5(model.content, usedforsecurity=False).hexdigest()[:12]
    return Description(pa.Table.from_pylist([stored]), pa.Table.from_pylist(features), model_id)


def beats_a_constant(assessment: Assessment, own: bool) -> Verdict:
    """On the holdout, the model is not worse than a constant by over 1% and two standard errors."""
    holdout = assessment.holdout
    if not holdout:
        return Verdict(True, None, "There is no holdout that varies, so the model cannot be compared with a constant")
    share = holdout["gain"] / holdout["constant"]
    if share > -0.01 or holdout["gain"] > -2 * holdout["error"]:
        return Verdict(True, share, f"The model explains {share:.1%} of the holdout's deviance")
    cure = "check that it is the right model" if own else "simplify [model] params, or check the data"
    return Verdict(False, share, f"The model's holdout deviance is {-share:.1%} worse than a constant's: {cure}")


def is_balanced(assessment: Assessment, kind: str, own: bool) -> Verdict:
    """Over the book, actual is within a factor of 1.5 of expected."""
    balance = assessment.balance
    averaged = "averaged in logs, " if FAMILIES[kind].power is None else ""
    message = f"Over the book, {averaged}actual is {balance:.3g} times expected"
    if 1 / WORST_BALANCE <= balance <= WORST_BALANCE:
        return Verdict(True, balance, message)
    cure = "check [model] offset, and the units of the target" if own else "cap large claims, or check [model] params"
    return Verdict(False, balance, f"{message}: {cure}")
