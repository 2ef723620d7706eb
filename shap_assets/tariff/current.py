"""The tariff in force: a file as `export csv` writes it, or an earlier release's."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError, suggestion
from shap_assets.reading import values
from shap_assets.reading.source import Source
from shap_assets.reading.values import MISSING_LEVEL, caseless
from shap_assets.settings.data import Origin
from shap_assets.sql import Row
from shap_assets.tariff.rates import AXIS_COLUMNS, TIMES, Factor, RateTable, band_of, by_factor, places

BASE_RATE, OTHER_LEVELS = "base_rate", "(other)"
TEXTS = ["factor", "level", "feature_a", "level_a", "feature_b", "level_b"]
NUMBERS = ["relativity", "band_low", "band_high", "band_low_b", "band_high_b"]
LISTED = 5  # levels, in a message

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RatesInForce:
    """[tariff] current: a file, or an earlier release's rows of tariff_history."""

    fingerprint: str
    path: str | None = None
    rows: pa.Table | None = None


def tariff_in_force(given: RatesInForce | None, policies: pa.Table) -> RateTable | None:
    if given is None:
        return None
    try:
        if given.rows is not None:
            return from_release(given.rows.to_pylist(), policies)
        return from_file(Path(str(given.path)), policies)
    except UserError as error:
        raise UserError(f"[tariff] current: {error}") from None


def from_release(rows: list[Row], policies: pa.Table) -> RateTable:
    """A level that is new since the release is rated by 1, as its own rule says."""
    in_force = RateTable.from_rows(_matched(rows, policies), rows[0]["base_rate"])
    for factor in in_force.factors:
        unrated = np.isnan(factor.look_up(policies, np.nan)).sum() if len(factor.axes) == 1 else 0
        if unrated:
            log.info("The tariff in force has no %s for %s policies, and rates them by 1", factor.name, f"{unrated:,}")
    return in_force


def from_file(path: Path, policies: pa.Table) -> RateTable:
    """A file may have lost rows in editing, so it must have one for every policy."""
    rows = _read(Source(path.parent, Origin(path=path.name)))
    bases = [row for row in rows if _is_base_rate(row)]
    if len(bases) != 1:
        raise UserError(f"{path.name} must have one row whose factor is {BASE_RATE}, and has {len(bases)}")
    described = [_completed(row) for row in rows if not _is_base_rate(row)]
    in_force = RateTable.from_rows(_matched(described, policies), bases[0]["relativity"])
    for factor in in_force.factors:
        _require_rows(factor, policies)
    return in_force


def _is_base_rate(row: Row) -> bool:
    return caseless(row["factor"]) == BASE_RATE and row["feature_a"] is None


def _read(source: Source) -> list[dict[str, Any]]:
    for name in "factor", "level", "relativity":
        if not source.has(name):
            raise UserError(f"the file has no column {name!r}: start from a file that `shap-assets export csv` writes")
    columns: dict[str, list[Any]] = {name: [None] * len(source.rows) for name in TEXTS + NUMBERS}
    for name in filter(source.has, TEXTS):
        cells = values.strings(source.raw(name)).to_pylist()
        columns[name] = [values.tidy(cell or "").removeprefix("'") or None for cell in cells]
    for (name, _), parsed in source.read([(name, "number") for name in NUMBERS if source.has(name)]).items():
        if parsed.unreadable is not None and parsed.unreadable.any():
            raise UserError(f"row {source.rows[parsed.unreadable.argmax()]}: {name} is not a number")
        columns[name] = parsed.values.to_pylist()

    rows = []
    for at in np.flatnonzero(~source.not_policy):
        row = {name: column[at] for name, column in columns.items()} | {"row": source.rows[at]}
        if row["factor"] is None:
            raise UserError(f"row {row['row']} names no factor")
        if not 0 < (row["relativity"] or 0) < math.inf:
            subject = " ".join(filter(None, (row["factor"], row["level"])))
            raise UserError(f"row {row['row']}: {subject} needs a relativity above 0")
        rows.append(row)
    return rows


def _completed(row: dict[str, Any]) -> Row:
    """Fill in, from `factor` and `level`, what a row typed by hand leaves out."""
    named = row["factor"].split(TIMES)
    if row["feature_a"] is None:
        row |= dict(zip(("feature_a", "feature_b"), named, strict=False))
    features = [name for name in (row["feature_a"], row["feature_b"]) if name]
    if caseless(TIMES.join(features)) != caseless(row["factor"]):
        raise UserError(
            f"row {row['row']} has the factor {row['factor']!r} but rates on {TIMES.join(features)!r}: make them agree"
        )
    labels = (row["level"] or "").split(TIMES, len(features) - 1)
    for at, (_, level, low, high) in enumerate(AXIS_COLUMNS[: len(features)]):
        row[level] = row[level] or (labels[at] if at < len(labels) else "")
        if not row[level] and row[low] is None and row[high] is None:
            raise UserError(f"row {row['row']} names no level of {features[at]}")
    return row | {"factor": TIMES.join(features)}


def _matched(rows: list[Row], policies: pa.Table) -> list[Row]:
    """Spell features and categories as the policies do, and give every band its bounds."""
    matched = []
    for own in by_factor(rows).values():
        for feature, level, low, high in AXIS_COLUMNS[: 2 if own[0]["feature_b"] else 1]:
            name = _column_named(own[0][feature], own[0]["factor"], policies)
            own, is_number = [row | {feature: name} for row in own], values.is_number(policies[name])
            has_bounds = any(row[low] is not None or row[high] is not None for row in own)
            if is_number and (has_bounds or any(band_of(row[level]) for row in own)):
                own = [_bounded(row, level, low, high) for row in own]
            elif has_bounds:
                raise UserError(f"{own[0]['factor']} has bands, but {name} is not a number in the policies")
            else:
                own = _respelt(own, level, policies[name])
        matched += own
    return matched


def _column_named(given: str, factor: str, policies: pa.Table) -> str:
    columns = {caseless(name): name for name in policies.column_names if not name.startswith("__")}
    if caseless(given) not in columns:
        raise UserError(
            f"the factor {factor!r} is unknown: the policies have no column {given!r}"
            f"{suggestion(given, list(columns.values()))}. If the data has one, list it in [data] keep"
        )
    return columns[caseless(given)]


def _bounded(row: Row, level: str, low: str, high: str) -> Row:
    if row[level] == MISSING_LEVEL or row[low] is not None or row[high] is not None:
        return row
    band = band_of(row[level])
    if band is None:
        raise UserError(f"{row['factor']} has bands, but its level {row[level]!r} has no bounds: give {low} or {high}")
    return row | {key: bound for key, bound in zip((low, high), band, strict=True) if math.isfinite(bound)}


def _respelt(rows: list[Row], level: str, column: pa.ChunkedArray) -> list[Row]:
    """Restore the labels that a spreadsheet has rewritten, and give the row `(other)` to each level that has none."""
    wanted = {
        caseless(label): label for label in pc.unique(column).cast(pa.string()).fill_null(MISSING_LEVEL).to_pylist()
    }
    given = list(dict.fromkeys(row[level] for row in rows))
    spelling = {label: [wanted.get(caseless(label), label)] for label in given}
    absent = sorted(wanted.keys() - set(map(caseless, given)))
    strays = [label for label in given if caseless(label) not in wanted]
    if absent and strays:
        meanings = defaultdict(list)
        for label, meaning in zip(absent, _meanings(absent, column), strict=True):
            meanings[meaning].append(wanted[label])
        for label, meaning in zip(strays, _meanings(strays, column), strict=True):
            if len(meanings[meaning]) == 1:
                spelling[label] = meanings[meaning]
    if OTHER_LEVELS in spelling:
        rated = {label for labels in spelling.values() for label in labels}
        spelling[OTHER_LEVELS] = [wanted[label] for label in absent if wanted[label] not in rated] or [OTHER_LEVELS]
    return [{**row, level: label} for row in rows for label in spelling[row[level]]]


def _meanings(labels: list[str], column: pa.ChunkedArray) -> list[Any]:
    """What survives a spreadsheet, which saves 007 as 7, 1.5 as 1,5 and true as WAHR."""
    if pa.types.is_boolean(column.type):
        flags = values.flags(pa.array(labels)).values.to_pylist()
        return [label if flag is None else flag for label, flag in zip(labels, flags, strict=True)]
    return list(map(_number_or_text, labels))


def _number_or_text(label: str) -> float | str:
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return label


def _require_rows(factor: Factor, policies: pa.Table) -> None:
    index = [places(axis, policies[axis.feature]) for axis in factor.axes]
    unrated = np.flatnonzero(np.isnan(factor.at(index, np.nan)))
    if len(unrated) == 0:
        return
    sides = []
    for axis, own in zip(factor.axes, index, strict=True):
        labels = policies[axis.feature].take(unrated).cast(pa.string()).fill_null(MISSING_LEVEL)
        sides.append(labels if axis.edges is None else pa.chunked_array([pa.array(axis.labels).take(own[unrated])]))
    lacking = pc.unique(pc.binary_join_element_wise(*sides, TIMES)).to_pylist()
    listed = ", ".join(map(repr, lacking[:LISTED]))
    if len(lacking) > LISTED:
        raise UserError(
            f"{factor.name} has no row for {listed} and {len(lacking) - LISTED:,} more levels, which {len(unrated):,} "
            f"policies have: add them, or one row with the level {OTHER_LEVELS} for all the categories that it lacks"
        )
    raise UserError(f"{factor.name} has no row for {listed}, which {len(unrated):,} policies have: add what is missing")
