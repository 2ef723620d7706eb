"""The columns that a project file names, read from a source and typed."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.reading import values
from shap_assets.reading.dates import fractional_years, years_between
from shap_assets.reading.source import Reading, Request, Source
from shap_assets.reading.values import Parsed
from shap_assets.settings.columns import ColumnPlan

_FEATURE_READINGS: dict[str, Reading] = {"numeric": "number", "categorical": "label", "boolean": "flag"}
FEATURE_TYPES = {"numeric": "DOUBLE", "categorical": "VARCHAR", "boolean": "BOOLEAN"}
_FIRST_YEAR, _LAST_YEAR = 1900, 2999
_SQL_SHARE = 0.95  # of its cells must be numbers or dates for SQL to see a column as such


def user_expressions(plan: ColumnPlan) -> dict[str, str]:
    """Every piece of SQL in the project file, by the name of its setting."""
    return {
        **({"[data] where": plan.data.where} if plan.data.where else {}),
        **{f"[features.expressions] {name}": text for name, text in plan.features.expressions.items()},
        **({"[model] holdout": plan.holdout} if isinstance(plan.holdout, str) else {}),
        **{f"[peer_groups.named] {name}": text for name, text in plan.group_conditions.items()},
    }


def named_columns(plan: ColumnPlan) -> dict[str, str]:
    """Every source column that the project file names outright, with the setting that does."""
    data = plan.data
    settings = {
        "[data] id": data.id,
        "[data] split_by": data.split_by,
        "[data] period": [data.period] if data.period else [],
        "[data] term": data.term,
        **{f"[target] {key}": [name] for key, name in plan.target.columns.items()},
        "[features]": list(plan.features.kinds),
        "[peer_groups] by": [name for names in plan.group_by for name in names],
        "[claims] on": plan.claims.on if plan.claims else [],
        "[tariff] current_premium": [plan.current_premium] if plan.current_premium else [],
        "[data] keep": data.keep,
    }
    named: dict[str, str] = {}
    spelt: dict[str, str] = {}
    for setting, names in settings.items():
        for name in names:
            if spelt.setdefault(name.lower(), name) != name:
                raise UserError(f"{setting} has {name!r} and SQL cannot tell it from {spelt[name.lower()]!r}: use one")
            reserved = name.lower() == "peer_group" or (name.lower() == "policy_id" and data.id != [name])
            if reserved or name.startswith("__"):
                raise UserError(f"{setting} names {name!r}, which the published tables use: rename that column")
            if name not in plan.features.expressions:
                named.setdefault(name, setting)
    return named


def sql_columns(plan: ColumnPlan) -> dict[str, str]:
    """The further names in the project's SQL, any of which may be a source column."""
    known = {name.lower() for name in [*named_columns(plan), *plan.features.expressions]}
    found = {
        name.lower(): (name, setting)
        for setting, text in reversed(user_expressions(plan).items())
        for name in sql.mentions(text, setting)
    }
    return dict(sorted(pair for key, pair in found.items() if key not in known))


def _mentioned(expressions: Iterable[tuple[str, str]]) -> set[str]:
    """The names, in lower case, in the SQL of some settings."""
    return {name.lower() for setting, text in expressions for name in sql.mentions(text, setting)}


def modelled_columns(plan: ColumnPlan) -> set[str]:
    """The source columns, in lower case, that a policy's features and outcome come from."""
    data, features = plan.data, plan.features
    named = [*features.kinds, *plan.target.columns.values(), *data.term, *([data.period] if data.period else [])]
    inputs = _mentioned((f"[features.expressions] {name}", text) for name, text in features.expressions.items())
    return (set(map(str.lower, named)) | inputs) - set(map(str.lower, features.expressions))


def spellings(plan: ColumnPlan) -> list[str]:
    """The text values in the project's SQL: where a category has several spellings, these win."""
    return sorted({text for e in user_expressions(plan).values() for text in re.findall(r"'([^']*)'", e)})


@dataclass(frozen=True)
class Columns:
    """Typed columns, one row for each row of the source."""

    source: Source
    table: pa.Table  # under the project file's names
    ids: dict[str, Any]  # the id and split_by columns, as text
    period: Any  # the year, or None
    cover: list[Any]  # the first and last day, if the term is given as dates
    years: np.ndarray | None  # the term
    unreadable: list[tuple[str, np.ndarray, str]]  # column, rows, expected

    def numbers(self, name: str) -> np.ndarray:
        return self.table[name].cast(pa.float64(), safe=False).to_numpy()

    def joined(self, names: list[str]) -> Any:
        """Join id columns with /. With none, number the policies from 1."""
        if not names:
            return pa.array(np.cumsum(~self.source.not_policy), mask=self.source.not_policy).cast(pa.string())
        parts = [self.ids[name] for name in names]
        return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "/")


def read_columns(plan: ColumnPlan, source: Source, names: list[str]) -> Columns:
    """Read `names` as the project means them, then work out its expression features."""
    data, kinds = plan.data, plan.features.kinds
    typed, ids, categories = _parse(plan, source, names)
    table = pa.table({name: categories.get(name, _published(plan, name, typed[name].values)) for name in names})
    for name, expression in plan.features.expressions.items():
        column = evaluate(
            table, expression, FEATURE_TYPES[kinds[name]], f"[features.expressions] {name}", plan.timezone
        )
        table = table.append_column(name, as_feature(column, kinds[name]))

    period = None
    if data.period in typed:
        period, typed[data.period] = _years_of(typed[data.period])
    term = [typed[name].values for name in data.term] if set(data.term) <= set(names) else []
    cover = term if len(term) == 2 else []
    return Columns(source, table, ids, period, cover, term_years(term), _unreadable(plan, typed))


def term_years(term: list[Any]) -> np.ndarray | None:
    """The length of each term, from its first and last days or from its months."""
    if len(term) == 2:
        return years_between(*term)
    return term[0].to_numpy(zero_copy_only=False) / 12 if term else None


def _parse(
    plan: ColumnPlan, source: Source, names: list[str]
) -> tuple[dict[str, Parsed], dict[str, Any], dict[str, Any]]:
    """Return each column as its role has it, then the ids as text and the categorical features as labels."""
    in_sql, preferred = _mentioned(user_expressions(plan).items()), spellings(plan)
    id_names = [name for name in names if name in plan.data.id + plan.data.split_by]
    categorical = [name for name in names if plan.features.kinds.get(name) == "categorical"]
    lenient = {name for name in names if name.lower() in in_sql} - set(plan.claims.on if plan.claims else [])

    readings: dict[str, Reading] = {}
    guessed = []
    for name in names:
        reading = _reading_by_role(plan, source, name)
        if reading is None and name in id_names and name.lower() not in in_sql:
            reading = "id"
        if reading is None:
            reading = source.guess(name, share=_SQL_SHARE if name in lenient else 1)
            reading = "past date" if reading == "date" else reading
            guessed.append(name)
        readings[name] = reading

    requests: list[Request] = [*readings.items()]
    requests += [(name, "id") for name in id_names]
    requests += [(name, "label") for name in categorical]
    parsed = source.read(dict.fromkeys(requests), preferred)
    typed = {name: parsed[name, reading] for name, reading in readings.items()}
    for name in guessed:  # the guess saw only some rows, and must not cost any other its value
        if readings[name] != "label" and not _fits(source, name, typed[name], name in lenient):
            typed[name] = source.read([(name, "label")], preferred)[name, "label"]
        elif readings[name] == "number":
            typed[name] = _exactly(source, name, typed[name])
    ids = {name: parsed[name, "id"].values for name in id_names}
    return typed, ids, {name: parsed[name, "label"].values for name in categorical}


def _reading_by_role(plan: ColumnPlan, source: Source, name: str) -> Reading | None:
    """Say how a column is read, or None if only its cells can tell."""
    data, kind = plan.data, plan.features.kinds.get(name)
    if name in plan.target.columns.values() or name == plan.current_premium or [name] == data.term:
        return "number"
    if name in data.term:
        return "date"
    if name == data.period:
        return "number" if _holds_years(source, name) else "date"
    if kind == "numeric" and source.guess(name, share=0.5, rows=300) == "date":
        return "past date"
    return _FEATURE_READINGS[kind] if kind else None


def _holds_years(source: Source, name: str) -> bool:
    cells, _ = values.distinct(source.raw(name).drop_null()[:2000])
    years = [cell for cell in cells if re.fullmatch(r"((19|2\d)\d\d|\d\d?)([.,]0+)?|[12][,. ]\d{3}", cell)]
    return 2 * len(years) >= len(cells) or (source.guess(name, 0.5) == "label" and bool(years))


def _fits(source: Source, name: str, parsed: Parsed, lenient: bool) -> bool:
    raw = source.raw(name)
    if pa.types.is_string(raw.type) and pc.any(pc.match_substring_regex(raw, r"^\s*0\d+\s*$")).as_py():
        return False  # a code such as 02134
    return lenient or parsed.unreadable is None


def _exactly(source: Source, name: str, parsed: Parsed) -> Parsed:
    """Give whole numbers as integers. One too long for a float is a reference, so its digits are read again."""
    if not values.outgrows_a_float(parsed.values) or pa.types.is_floating(source.raw(name).type):
        return parsed._replace(values=_whole_if_possible(parsed.values))
    digits = source.read([(name, "id")])[name, "id"].values
    try:
        return Parsed(digits.cast(pa.int64()))
    except pa.ArrowInvalid:
        return Parsed(digits)


def _whole_if_possible(column: Any) -> Any:
    try:
        return column.cast(pa.int64()) if pa.types.is_floating(column.type) else column
    except pa.ArrowInvalid:
        return column


def _published(plan: ColumnPlan, name: str, column: Any) -> Any:
    """A date that is a feature becomes a fractional year, and a year that is not one becomes a whole number."""
    if name in plan.features.kinds:
        return fractional_years(column) if pa.types.is_date(column.type) else column
    return _whole_if_possible(column) if name == plan.data.period else column


def _years_of(period: Parsed) -> tuple[Any, Parsed]:
    """Return each row's year, and the period with a number such as 8 or 97 marked as unreadable."""
    if pa.types.is_date(period.values.type):
        return pc.year(period.values).cast(pa.int32()), period
    year = np.floor(period.values.to_numpy(zero_copy_only=False))
    odd = (year < _FIRST_YEAR) | (year > _LAST_YEAR)
    if odd.any():
        unreadable = odd if period.unreadable is None else odd | period.unreadable
        period = Parsed(period.values, unreadable, "a year of four digits")
    return pa.array(year, mask=odd | np.isnan(year)).cast(pa.int32()), period


def _unreadable(plan: ColumnPlan, typed: dict[str, Parsed]) -> list[tuple[str, np.ndarray, str]]:
    """List the unreadable cells that the model needs. One that only describes a policy is just missing."""
    filters = [pair for pair in user_expressions(plan).items() if not pair[0].startswith("[peer_groups")]
    needed, found = modelled_columns(plan) | _mentioned(filters), []
    for name, column in typed.items():
        if column.unreadable is None:
            continue
        if name.lower() in needed:
            found.append((name, column.unreadable, column.expected))
        else:
            logging.getLogger(__name__).info(
                f"{name} is not {column.expected} in {column.unreadable.sum():,} rows, where it counts as missing"
            )
    return found


def evaluate(table: pa.Table, expression: str, as_type: str, setting: str, timezone: str = "UTC") -> Any:
    """Work out a user's SQL for each row."""
    with sql.connect() as db, sql.user_sql(setting):
        db.execute(f"SET TimeZone = {sql.literal(timezone)}")
        db.register("policies", table)
        query = f"SELECT CAST({sql.enclosed(expression)} AS {as_type}) FROM policies"
        db.execute(f"EXPLAIN FROM policies WHERE {sql.enclosed(expression)} IS NULL").fetchall()  # one row at a time
        return db.sql(query).to_arrow_table().column(0)


def as_feature(column: Any, kind: str) -> Any:
    """Tidy what an expression gave, as a column of the source would have been."""
    if kind == "numeric":  # such as a division by zero
        return pc.if_else(pc.is_finite(column.cast(pa.float32(), safe=False)), column, None)
    return values.labels(column).values if kind == "categorical" else column
