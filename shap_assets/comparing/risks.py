"""Risks that are not on the books, read and judged as the release's own policies were."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.comparing.stored import stored_model
from shap_assets.portfolio.columns import FEATURE_TYPES, Columns, as_feature, term_years
from shap_assets.reading.dates import fractional_years
from shap_assets.reading.snapshot import Snapshot
from shap_assets.reading.source import Reading, Source
from shap_assets.settings.data import Origin
from shap_assets.settings.loading import parse_project
from shap_assets.tariff.rates import RateTable

type Flag = tuple[np.ndarray, str]  # some rows, and what to say of them


class Pricer:
    """A release's model and tariff. Columns mean what they meant to it, whatever the project file now says."""

    def __init__(self, db: sql.Connection) -> None:
        self.db, self.model, self.tariff = db, stored_model(db), RateTable.published(db)
        self.project = parse_project(sql.scalar(db, "SELECT project_file FROM release"), Path("the release's project"))
        self.schema = db.sql("FROM policies LIMIT 0").to_arrow_table().schema
        self.expressions = self.project.features.expressions

    def mentions(self, expression: str) -> list[str]:
        """The book's columns that some of the project's SQL reads."""
        found = {name.lower() for name in sql.mentions(expression, "the release's SQL")}
        return [name for name in self.schema.names if name.lower() in found]

    @property
    def inputs(self) -> list[str]:
        """The source columns that the features come from."""
        behind = [name for text in self.expressions.values() for name in self.mentions(text)]
        return [name for name in dict.fromkeys([*self.project.features.kinds, *behind]) if name not in self.expressions]

    def source_of(self, rows: pa.Table, label: str) -> Source:
        """Take cells from memory, and not from a file."""
        origin = Origin(path=label, decimal=".", date_order=self.project.data.date_order)
        return Source(Path(), origin, (), self.project.timezone, Snapshot("", rows))

    def read(self, source: Source, names: Iterable[str]) -> Columns:
        """Give each column the type and the spellings that it has in the book: a few rows are too few to guess from."""
        readings = {name: self._reading(source, name) for name in names}
        parsed = {name: own for (name, _), own in source.read(list(readings.items())).items()}
        table = pa.table({name: self._as_stored(name, own.values) for name, own in parsed.items()})
        unreadable = [
            (name, own.unreadable, own.expected) for name, own in parsed.items() if own.unreadable is not None
        ]

        term = [parsed[name].values for name in self.project.data.term if name in parsed]
        years = term_years(term) if len(term) == len(self.project.data.term) else None
        return Columns(source, table, {}, None, [], years, unreadable)

    def _reading(self, source: Source, name: str) -> Reading:
        stored, data = self.schema.field(name).type, self.project.data
        date: Reading = "date" if name == data.period or name in data.term else "past date"
        if pa.types.is_string(stored):
            return "label"
        if pa.types.is_boolean(stored):
            return "flag"
        if pa.types.is_date(stored) or (name in data.term and len(data.term) == 2):
            return date
        is_dated = name in self.project.features.kinds and source.guess(name, share=0.5, rows=300) == "date"
        return date if is_dated else "number"

    def _as_stored(self, name: str, column: Any) -> Any:
        stored = self.schema.field(name).type
        if pa.types.is_string(stored):
            return self._respelt(name, column)
        if pa.types.is_date(column.type) and not pa.types.is_date(stored):
            return fractional_years(column)
        with suppress(pa.ArrowInvalid):  # a fraction, where the book has only whole numbers
            return column.cast(stored)
        return column

    def _respelt(self, name: str, column: Any) -> Any:
        """SQL tells "fl" from "FL", so an expression or a peer group must see the book's spelling."""
        given = pc.unique(column).drop_null()
        query = f"""SELECT lower(label), min(label) FROM (SELECT DISTINCT {sql.ident(name)} AS label FROM __book)
            WHERE lower(label) IN (SELECT lower(unnest(CAST(? AS VARCHAR[])))) GROUP BY 1"""
        known = dict(self.db.execute(query, [given.to_pylist()]).fetchall())
        spelt = pa.array([known.get(label.lower(), label) for label in given.to_pylist()], pa.string())
        return spelt.take(pc.index_in(column, given))

    def with_expressions(self, risks: pa.Table, changed: Collection[str]) -> pa.Table:
        """Work out each expression feature that `risks` lacks, or that follows from one of the `changed` columns."""
        moved = set(changed)
        with self.db.cursor() as cursor:  # here a subquery on `policies` sees the book, as it did in the refresh
            cursor.execute(f"SET TimeZone = {sql.literal(self.project.timezone)}")
            for name, text in self.expressions.items():
                if name in changed or (name in risks.column_names and moved.isdisjoint(self.mentions(text))):
                    continue
                kind = self.project.features.kinds[name]
                cursor.register("__risks", with_column(risks, "__at", np.arange(len(risks))))
                with sql.user_sql(f"[features.expressions] {name}"):
                    value = f"CAST({sql.enclosed(text)} AS {FEATURE_TYPES[kind]})"
                    column = (
                        cursor.sql(f"SELECT {value} FROM __risks AS policies ORDER BY __at").to_arrow_table().column(0)
                    )
                risks = with_column(risks, name, as_feature(column, kind))
                moved.add(name)
        return risks

    def novelties(self, risks: pa.Table) -> list[Flag]:
        """Find values that the model was not trained on. The range is not given, as its ends are some client's."""
        features = self.model.features
        names = [sql.ident(feature.name) for feature in features]
        spans = ", ".join(f"min({name}), max({name}), count({name}) < count(*)" for name in names)
        (seen,) = self.db.execute(f"SELECT {spans} FROM __book WHERE NOT __holdout").fetchall()
        flags = []
        for feature, low, high, ever_missing in zip(features, seen[::3], seen[1::3], seen[2::3], strict=True):
            name, column = feature.name, risks[feature.name]
            x, missing = feature.numbers(column), column.is_null().to_numpy()
            if feature.kind == "categorical":
                flags.append((np.isnan(x) & ~missing, f"{name} is a category that the model has not seen"))
            if not ever_missing:
                flags.append((missing, f"{name} is missing, which it never was in training"))
            if feature.kind == "numeric" and low is not None:
                flags.append((x < low, f"{name} is outside the training range (too low)"))
                flags.append((x > high, f"{name} is outside the training range (too high)"))
        return flags


def with_column(table: pa.Table, name: str, column: Any) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | {name: column})


def by_row(flags: Iterable[Flag], n_rows: int) -> list[list[str]]:
    listed: list[list[str]] = [[] for _ in range(n_rows)]
    for rows, text in flags:
        for at in np.flatnonzero(rows):
            listed[at].append(text)
    return listed


def known(figures: np.ndarray) -> pa.Array:
    """Turn what is not a finite number into NULL."""
    return pa.array(figures, mask=~np.isfinite(figures))


def apart(given: dict[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """Rename any of a user's columns that has the name of one of ours."""
    lowered = set(map(str.lower, taken))
    return {f"{name} (given)" if name.lower() in lowered else name: column for name, column in given.items()}
