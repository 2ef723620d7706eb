"""Fit a multiplicative tariff to the model's predictions: one-way tables, and the two-way ones that help."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shap_assets.factors.levels import Levels
from shap_assets.model.features import Feature
from shap_assets.model.pricing import PricingModel
from shap_assets.model.targets import FAMILIES
from shap_assets.tariff import overrides
from shap_assets.tariff.backfitting import Backfit
from shap_assets.tariff.banding import candidate_edges, zones
from shap_assets.tariff.basing import drop_idle, rebase
from shap_assets.tariff.design import LEAST_BAND_GAIN, Number, Shape, design
from shap_assets.tariff.rates import Factor, places
from shap_assets.tariff.tables import Axis

MAX_ROWS, MAX_VALUES = 150_000, 5_000_000  # in the sample; the latter is rows times features
LEVEL_ROWS = 50  # the sample has about this many rows of a rare level, or all of them
MAX_UNZONED, MAX_ZONES = 60, 20


@dataclass(frozen=True)
class Roles:
    """What each cell of a table is."""

    is_base: np.ndarray
    zone: np.ndarray  # from 1; 0 for none
    overridden: np.ndarray


@dataclass(frozen=True)
class Proposal:
    """A tariff's factors, before its base rate is set."""

    indicated: list[Factor]
    selected: list[Factor]  # with the overrides
    roles: dict[str, Roles]  # for each one-way table

    @property
    def has_overrides(self) -> bool:
        return any(own.overridden.any() for own in self.roles.values())


def fit_tariff(
    policies: pa.Table,
    explained: pa.Table,
    predictions: pa.Table,
    model: PricingModel,
    levels: Mapping[str, Levels],
    reference: pa.Table,
    kind: str,
    shape: Shape,
    selections: Mapping[str, Mapping[str, float]],
) -> Proposal:
    """`levels` supplies the categories, and the one row of `reference` the base levels. No outcome is read."""
    family, weight = FAMILIES[kind], policies["__weight"].to_numpy()
    rated = [feature for feature in model.features if feature.name not in shape.controls]
    log_predicted = predictions["__log_predicted"].to_numpy()
    rows, chance = _sample(policies, weight * family.curvature(log_predicted), rated, levels)
    if shape.controls:
        sample = _held(policies.take(rows), reference, shape.controls)
        target, effects = model.predict(sample), list(model.effects(sample, reference).T)
    else:
        target = log_predicted[rows]
        effects = [explained[f"__effect_{feature.position}"].take(rows).to_numpy() for feature in model.features]
    exposure = weight[rows] / chance
    fit = Backfit(family, target, exposure, {feature.name: effects[feature.position] for feature in rated})

    start = _Start(fit, policies, rows, reference, shape)
    shap = {feature.name: explained[feature.shap] for feature in rated}
    axes = [start.axis(feature, levels[feature.name], shap[feature.name]) for feature in rated]
    strength = {name: fit.information @ column.take(rows).to_numpy() ** 2 for name, column in shap.items()}
    design(fit, axes, start.numbers, strength, shape)
    rebase(fit, exposure)
    drop_idle(fit, wanted=selections)

    final = {axis.feature: axis for table in fit.tables for axis in table.axes}
    order = {feature.name: at for at, feature in enumerate(rated)}
    indicated = selected = _factors(fit, order)
    pinned = {name: overrides.resolve(final[name], chosen) for name, chosen in selections.items()}
    if pinned:
        overrides.refit_around(fit, pinned, start.zoned_levels)
        rebase(fit, exposure, fixed=pinned)
        selected = _factors(fit, order)
        for factor in selected:
            for level, relativity in pinned.get(factor.name, {}).items():
                factor.relativities[level] = relativity  # to the last digit, which exp(log x) is not
    return Proposal(indicated, selected, {name: _roles(axis, pinned.get(name, {})) for name, axis in final.items()})


def _held(policies: pa.Table, reference: pa.Table, controls: list[str]) -> pa.Table:
    """The policies with each control at its reference value."""
    for name in controls:
        policies = policies.drop_columns(name).append_column(name, pa.repeat(reference[name][0], len(policies)))
    return policies


def _factors(fit: Backfit, order: Mapping[str, int]) -> list[Factor]:
    """One-way tables first, each kind in the order of the features."""
    ordered = sorted(fit.tables, key=lambda table: (len(table.axes), [order[name] for name in table.features]))
    return [table.factor() for table in ordered]


def _roles(axis: Axis, pinned: Collection[int]) -> Roles:
    classes = np.full(len(axis.levels.labels), -1)
    classes[: len(axis.classes)] = axis.classes
    overridden = np.isin(np.arange(len(classes)), list(pinned))
    if not axis.zoned:
        return Roles(classes == axis.base, np.zeros_like(classes), overridden)
    classes[overridden] = -1  # an override takes a level out of its zone
    return Roles(classes == axis.base, classes + 1, overridden)


def _is_zoned(levels: Levels) -> bool:
    return levels.edges is None and len(levels.labels) - 1 > MAX_UNZONED


def _sample(
    policies: pa.Table, information: np.ndarray, features: list[Feature], levels: Mapping[str, Levels]
) -> tuple[np.ndarray, np.ndarray]:
    """Draw training rows, each with a chance in proportion to what it tells. Return them and their chances."""
    training = ~policies["__holdout"].to_numpy()
    most = min(MAX_ROWS, MAX_VALUES // len(features))
    if training.sum() <= most:
        return np.flatnonzero(training), np.ones(training.sum())
    chance = most * information / information.sum(where=training)
    for feature in features:
        own, column = levels[feature.name], policies[feature.name]
        if not _is_zoned(own) and (own.edges is None or column.null_count):
            level = own.index(column)
            np.maximum(chance, (LEVEL_ROWS / np.bincount(level).clip(1))[level], out=chance)
    rows = np.flatnonzero(training & (np.random.default_rng(0).random(len(chance)) < chance))
    return rows, np.minimum(chance[rows], 1)


class _Start:
    """Gives each feature its first classes, from its SHAP values."""

    def __init__(self, fit: Backfit, policies: pa.Table, rows: np.ndarray, reference: pa.Table, shape: Shape) -> None:
        self.fit, self.policies, self.rows, self.reference, self.shape = fit, policies, rows, reference, shape
        self.unit = policies["__unit"].take(rows).to_numpy()
        self.numbers: dict[str, Number] = {}  # those whose bands the user has not set
        self.zoned_levels: dict[str, np.ndarray] = {}  # each sampled policy's level

    def axis(self, feature: Feature, levels: Levels, shap: pa.ChunkedArray) -> Axis:
        if feature.kind == "numeric":
            return self._banded(feature.name, shap)
        if _is_zoned(levels):
            return self._zoned(levels, shap)
        return self._as_given(levels)

    def _listed(self, levels: Levels) -> int:
        return len(levels.labels) - (self.policies[levels.feature].null_count == 0)

    def _as_given(self, levels: Levels) -> Axis:
        name = levels.feature
        rows = levels.index(self.policies[name].take(self.rows)).astype(np.intp)
        base = int(places(levels, self.reference[name])[0])
        return Axis(levels, np.arange(self._listed(levels)), base, rows, self.shape.monotone.get(name, 0))

    def _banded(self, name: str, shap: pa.ChunkedArray) -> Axis:
        most, given = self.shape.max_bands, sorted(set(self.shape.bands.get(name, [])))
        if 0 < len(given) < most:
            return self._as_given(Levels.of_bands(name, given))
        x = self.policies[name].take(self.rows).to_numpy()
        edges = candidate_edges(x, self.unit, self.shape.min_level_policies, most)
        steps = np.where(np.isnan(x), len(edges) + 1, np.searchsorted(edges, x))
        has_missing, reference = self.policies[name].null_count > 0, self.reference[name].to_numpy()[0]
        self.numbers[name] = Number(name, edges, steps, has_missing, reference, self.shape.monotone.get(name, 0))
        return self.numbers[name].banded(shap.take(self.rows).to_numpy(), self.fit, most, partners=[])

    def _zoned(self, levels: Levels, shap: pa.ChunkedArray) -> Axis:
        """The base is the average zone, where a level that the book never had belongs."""
        level, size = levels.index(self.policies[levels.feature]), self._listed(levels)
        effect = np.bincount(level, shap.to_numpy(), size) / np.bincount(level, minlength=size).clip(1)
        self.zoned_levels[levels.feature] = sampled = level[self.rows].astype(np.intp)
        zone, base = zones(effect, sampled, self.fit.information, MAX_ZONES, LEAST_BAND_GAIN * self.fit.variation)
        return Axis(levels, zone, base, zone[sampled], zoned=True)
