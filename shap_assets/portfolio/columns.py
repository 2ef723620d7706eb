"""The columns that a project file names, read from a source and typed."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.reading import values
from shap_assets.reading.dates import fractional_years, years_between
from shap_assets.reading.source import Reading, Request, Source
from shap_assets.settings.columns import ColumnPlan

_FEATURE_READINGS: dict[str, Reading] = {"numeric": "number", "categorical": "label", "boolean": "flag"}
_FEATURE_TYPES = {"numeric": "DOUBLE", "categorical": "VARCHAR", "boolean": "BOOLEAN"}


def user_expressions(plan: ColumnPlan) -> dict[str, str]:
    """Every piece of SQL in the project file, by the name of its setting."""
    return {
        **({"[data] where": plan.data.where} if plan.data.where else {}),
        **{f"[features.expressions] {name}": text for name, text in plan.features.expressions.items()},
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


def spellings(plan: ColumnPlan) -> list[str]:
    """The text values in the project's SQL: where a category has several spellings, these win."""
    return sorted({text for e in user_expressions(plan).values() for text in re.findall(r"'([^']*)'", e)})


@dataclass
class Columns:
    """Typed columns, one row for each row of the source."""

    source: Source
    table: pa.Table  # under the project file's names
    ids: dict[str, Any]  # the id and split_by columns, as text
    period: Any = None  # the year
    years: np.ndarray | None = None  # the term
    unreadable: list[tuple[str, np.ndarray, str]] = field(default_factory=list)  # column, rows, expected

    def numbers(self, name: str) -> np.ndarray:
        return self.table[name].cast(pa.float64()).to_numpy()

    def joined(self, names: list[str]) -> Any:
        """Join id columns with /. With none, number the policies from 1."""
        if not names:
            return pa.array(np.cumsum(~self.source.not_policy), mask=self.source.not_policy).cast(pa.string())
        parts = [self.ids[name] for name in names]
        return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "/")


def read_columns(plan: ColumnPlan, source: Source, names: list[str]) -> Columns:
    """Read `names` as the project means them, then work out its expression features."""
    data, kinds = plan.data, plan.features.kinds
    in_sql = {n.lower() for setting, text in user_expressions(plan).items() for n in sql.mentions(text, setting)}
    term = data.term if set(data.term) <= set(names) else []
    id_names = [name for name in dict.fromkeys(data.id + data.split_by) if name in names]

    readings: dict[str, Reading] = {}
    guessed = []
    for name in names:
        if name in plan.target.columns.values() or [name] == term:
            readings[name] = "number"
        elif name in term:
            readings[name] = "date"
        elif name == data.period:
            readings[name] = "number" if _holds_years(source, name) else "date"
        elif name in kinds:
            dated = kinds[name] == "numeric" and source.guess(name, share=0.5, rows=300) == "date"
            readings[name] = "date" if dated else _FEATURE_READINGS[kinds[name]]
        elif name in id_names and name.lower() not in in_sql:
            readings[name] = "id"
        else:
            readings[name] = source.guess(name, share=0.95 if name.lower() in in_sql else 1)
            guessed.append(name)

    requests: list[Request] = [*readings.items(), *((name, "id") for name in id_names)]
    requests += [(name, "label") for name in names if kinds.get(name) == "categorical"]
    parsed = source.read(dict.fromkeys(requests), spellings(plan))
    typed = {name: parsed[name, reading] for name, reading in readings.items()}
    for name in guessed:  # the guess saw only some rows, and must not cost any other its value
        if readings[name] != "label" and not _fits(source, name, typed[name], name.lower() in in_sql):
            typed[name] = source.read([(name, "label")], spellings(plan))[name, "label"]

    published = {name: column.values for name, column in typed.items()}
    for name, column in published.items():
        if kinds.get(name) == "categorical":
            published[name] = parsed[name, "label"].values
        elif name in kinds and pa.types.is_date(column.type):
            published[name] = fractional_years(column)
        elif (name in guessed or name == data.period) and name not in kinds:
            published[name] = _whole_if_possible(column)

    columns = Columns(source, pa.table(published), {name: parsed[name, "id"].values for name in id_names})
    columns.unreadable = [(name, c.unreadable, c.expected) for name, c in typed.items() if c.unreadable is not None]
    if data.period in typed:
        period = typed[data.period].values
        columns.period = (pc.year(period) if pa.types.is_date(period.type) else pc.floor(period)).cast(
            pa.int32(), safe=False
        )
    if len(term) == 1:
        columns.years = columns.numbers(term[0]) / 12
    elif term:
        columns.years = years_between(*(typed[name].values for name in term))
    for name, expression in plan.features.expressions.items():
        columns.table = columns.table.append_column(name, _feature(columns.table, name, expression, kinds[name]))
    return columns


def evaluate(table: pa.Table, expression: str, as_type: str, setting: str) -> Any:
    with sql.connect() as db, sql.user_sql(setting):
        db.register("policies", table)
        query = f"SELECT CAST({sql.enclosed(expression)} AS {as_type}) FROM policies"
        db.execute(f"EXPLAIN FROM policies WHERE {sql.enclosed(expression)} IS NULL").fetchall()  # one row at a time
        return db.sql(query).to_arrow_table().column(0)


def _feature(table: pa.Table, name: str, expression: str, kind: str) -> Any:
    column = evaluate(table, expression, _FEATURE_TYPES[kind], f"[features.expressions] {name}")
    if kind == "numeric":  # such as a division by zero
        return pc.if_else(pc.is_finite(column.cast(pa.float32(), safe=False)), column, None)
    return values.labels(column).values if kind == "categorical" else column


def _holds_years(source: Source, name: str) -> bool:
    cells, _ = values.distinct(source.raw(name).drop_null()[:2000])
    years = [cell for cell in cells if re.fullmatch(r"(19|2\d)\d\d([.,]0+)?|[12][,. ]\d{3}", cell)]
    return 2 * len(years) >= len(cells) or (source.guess(name, 0.5) == "label" and bool(years))


def _fits(source: Source, name: str, parsed: values.Parsed, lenient: bool) -> bool:
    raw = source.raw(name)
    if pa.types.is_string(raw.type) and pc.any(pc.match_substring_regex(raw, r"^\s*0\d+\s*$")).as_py():
        return False  # a code such as 02134
    return lenient or parsed.unreadable is None


def _whole_if_possible(column: Any) -> Any:
    try:
        return column.cast(pa.int64()) if pa.types.is_floating(column.type) else column
    except pa.ArrowInvalid:
        return column
