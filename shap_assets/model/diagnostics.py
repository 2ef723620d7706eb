"""Checks on the features: those that give the outcome away, and those that repeat one another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from shap_assets.chance import draw
from shap_assets.model.features import Feature, matrix
from shap_assets.model.tables import Bins
from shap_assets.model.targets import FAMILIES
from shap_assets.verdict import Verdict

SAMPLE_ROWS, TWIN_ROWS = 100_000, 10_000
QUANTILES, MOST_CATEGORIES = np.arange(1, 50) / 50, 200
LEAST_ROWS = 20  # on which to base any finding
GIVEN_AWAY = 0.95  # the share of mistakes about which policies claim that only the outcome itself can remove
SUSPECT = 0.2  # the share of claimants in levels where nobody is claim-free
COPY, TWIN = 0.995, 0.95  # rank correlations
_SAMPLING_STREAM, _HALVING_STREAM = 3, 4
_CURE = "Remove it from [features], unless it is known before the policy starts"


@dataclass(frozen=True)
class Leaks:
    """What is found, in words."""

    certain: list[str]
    suspected: list[str]


def find_leaks(rows: pa.Table, features: list[Feature], kind: str) -> Leaks:
    rows = _sampled(rows, SAMPLE_ROWS)
    if FAMILIES[kind].power is None:  # a sole feature may well put the premiums in order
        copies = _copies(rows, features) if len(features) > 1 else []
        return Leaks([], [f"{name!r} ranks policies almost exactly as their premiums do" for name in copies])
    if kind == "severity":
        return Leaks([f"{name!r} ranks policies exactly as their claims do" for name in _copies(rows, features)], [])
    tells = list(_tells(rows, features))
    return Leaks(
        [f"{name!r} tells which policies have claims" for name, told, _ in tells if told > GIVEN_AWAY],
        [f"some values of {name!r} occur only with claims" for name, _, sure in tells if sure > SUSPECT],
    )


def no_feature_leaks(leaks: Leaks) -> Verdict:
    """No feature gives away which policies claim, or how much."""
    found = leaks.certain
    if found:
        return Verdict(False, len(found), f"{'; '.join(found)}. It leaks the outcome, so remove it from [features]")
    return Verdict(True, 0, "No feature gives the outcome away")


def no_feature_is_suspect(leaks: Leaks) -> Verdict:
    """No feature follows the outcome so closely that it may be a part of it."""
    found = leaks.suspected
    if found:
        return Verdict(False, len(found), f"A feature may leak the outcome: {'; '.join(found)}. {_CURE}")
    return Verdict(True, 0, "No feature follows the outcome suspiciously closely")


def no_features_are_twins(rows: pa.Table, features: list[Feature], kind: str) -> Verdict:
    """No two features are so alike that the data cannot tell their effects apart."""
    pairs = twins(rows, features, kind)
    if not pairs:
        return Verdict(True, 0, "No two features are near twins")
    named = "; ".join(f"{first!r} and {second!r}" for first, second in pairs[:10])
    more = f"; and {len(pairs) - 10:,} more pairs" if len(pairs) > 10 else ""
    return Verdict(
        False, len(pairs), f"Near twins, which share one effect: {named}{more}. Read them together, or keep one"
    )


def twins(rows: pa.Table, features: list[Feature], kind: str) -> list[tuple[str, str]]:
    """The pairs of features that put policies in nearly the same order.

    A number orders them by its value. A category orders them by its mean outcome or, against a
    number, by its mean rank in that number, which finds categories that are bands of it.
    """
    rows = _sampled(rows, TWIN_ROWS)
    if len(rows) < LEAST_ROWS:
        return []
    label, weight = FAMILIES[kind].label(rows["__actual"].to_numpy()), rows["__weight"].to_numpy()
    columns, levels = [], {}
    for at, (feature, x) in enumerate(zip(features, matrix(features, rows).T, strict=True)):
        if feature.categories is not None:
            level = levels[at] = _levels(feature, x)
            level[np.bincount(level)[level] < LEAST_ROWS] = level.max() + 1  # or their means would be the outcome
            x = np.bincount(level, weight * label)[level] / np.bincount(level, weight)[level]
        columns.append(_standard_ranks(x))
    ranks = np.array(columns)
    alike = np.abs(ranks @ ranks.T) > TWIN
    numbers = [at for at in range(len(features)) if at not in levels]
    for at, level in levels.items():
        marks = sparse.csr_array((np.bincount(level)[level] ** -0.5, (level, np.arange(len(level)))))
        alike[at, numbers] = alike[numbers, at] = np.linalg.norm(marks @ ranks[numbers].T, axis=0) > TWIN
    names = [feature.name for feature in features]
    return sorted((min(names[a], names[b]), max(names[a], names[b])) for a, b in np.argwhere(np.triu(alike, 1)))


def _sampled(rows: pa.Table, most: int) -> pa.Table:
    return rows.filter(draw(rows["__unit"].to_numpy(), _SAMPLING_STREAM) < most / len(rows))


def _levels(feature: Feature, x: np.ndarray) -> np.ndarray:
    if feature.categories is not None:
        return Bins.of_categories(0, x, len(feature.categories), MOST_CATEGORIES).place(x)
    # Nothing paid is often 0, which must not share a level with the small amounts.
    bins = Bins.of_numbers(0, np.where(x == 0, np.nan, x), QUANTILES, len(QUANTILES))
    return np.where(x == 0, bins.count, bins.place(x))


def _standard_ranks(x: np.ndarray) -> np.ndarray:
    """Ranks with mean 0 and length 1, so that a product of two is their correlation. Missing values rank last."""
    _, place, counts = np.unique(x, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[place] - len(x) / 2
    return ranks / (np.linalg.norm(ranks) or 1)


def _copies(rows: pa.Table, features: list[Feature]) -> Iterator[str]:
    """The numbers that rank policies as the rate does, or as the amount of money does."""
    rate, weight, scale = (rows[name].to_numpy() for name in ("__actual", "__weight", "__scale"))
    outcomes = np.array([_standard_ranks(y) for y in (rate, rate * weight * scale)])
    for feature in features if len(rows) >= LEAST_ROWS else []:
        if feature.kind == "numeric" and np.abs(outcomes @ _standard_ranks(rows[feature.name].to_numpy())).max() > COPY:
            yield feature.name


def _tells(rows: pa.Table, features: list[Feature]) -> Iterator[tuple[str, float, float]]:
    """For each feature, how well its levels tell claimants from others. Each half of the rows is judged by the other.

    Yields the share of a blind guess's mistakes that the levels remove; and the share of claimants
    in levels that had claimants only, where none of those policies turns out to be claim-free.
    """
    claimed = rows["__actual"].to_numpy() > 0
    blind_mistakes = min(claimed.sum(), (~claimed).sum())
    if blind_mistakes < LEAST_ROWS:
        return
    half = draw(rows["__unit"].to_numpy(), _HALVING_STREAM) < 0.5
    for feature in features:
        level = _levels(feature, feature.numbers(rows[feature.name]).astype(np.float32)).astype(np.intp)
        policies, claimants = (
            np.bincount(2 * level + half, x, 2 * level.max() + 2)[2 * level + ~half] for x in (None, claimed)
        )
        # A level that the other half lacks is rare, and rare values side with the rarer outcome.
        guess = np.where(policies > 0, 2 * claimants > policies, claimed.mean() < 0.5)
        sure = (claimants == policies) & (policies > 1)
        trusted = claimed.mean() < 0.5 and sure.sum() >= LEAST_ROWS and claimed[sure].all()
        yield feature.name, 1 - (guess != claimed).sum() / blind_mistakes, trusted * sure.sum() / claimed.sum()
