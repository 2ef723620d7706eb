"""Price and explain new risks with the live release's model."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.model.features import Feature
from shap_assets.model.pricing import PricingModel
from shap_assets.portfolio.cleaning import outcome
from shap_assets.portfolio.columns import Columns, named_columns, read_columns, sql_columns
from shap_assets.present.terminal import csv_text
from shap_assets.present.waterfall import waterfall_text
from shap_assets.present.wording import TERMS
from shap_assets.reading.source import Source
from shap_assets.settings.loading import parse_project
from shap_assets.settings.project import Project

RANGE = 0.1, 0.9
LEAST_RESIDUALS, LEAST_FOR_ALL = 80, 20  # holdout policies for a group to give its own range, and for `all`


class Quotes:
    def __init__(self, db: sql.Connection, current: Project, path: str, sheet: str | None = None) -> None:
        (release,) = sql.records(db, "FROM release")
        # The columns mean what they meant to the release; how to read text may have been settled since.
        project = parse_project(release["project_file"], current.file)
        reading = {key: getattr(current.data, key) for key in ("decimal", "date_order", "encoding")}
        data = project.data.model_copy(update={"path": path, "sheet": sheet, "table": None, **reading})
        self.db, self.terms = db, TERMS[project.target.kind]
        self.project = project = project.model_copy(update={"data": data})
        self.model = _stored_model(db)

        columns = _read(project)
        keep = ~columns.source.not_policy
        self.table = columns.table.filter(keep)
        self.rows = columns.source.rows[keep].tolist()
        has_id = data.id and set(data.id) <= columns.ids.keys()
        ids = columns.joined(data.id).filter(keep).to_pylist() if has_id else [None] * len(self.rows)
        self.ids = [given or f"row {row}" for given, row in zip(ids, self.rows, strict=True)]
        self.flags: list[list[str]] = [[] for _ in self.rows]
        self.priced = np.ones(len(self.rows), bool)
        for name, rows, expected in columns.unreadable:
            if name in _inputs(project):
                self.priced &= ~rows[keep]
            self._flag(rows[keep], f"{name} is not {expected}")
        for feature in self.model.features:
            self._flag_novelty(feature)

        result = outcome(project.column_plan, columns)
        usable = np.isfinite(result.actual) & (result.actual >= 0) & (result.scale > 0)
        self.steps = self._waterfalls(
            np.where(usable, result.actual, np.nan)[keep], np.where(result.scale > 0, result.scale, np.nan)[keep]
        )
        self.ranges = self._ranges() if project.target.kind == "rate_on_line" else [None] * len(self.rows)

    def _flag(self, rows: np.ndarray, text: str) -> None:
        for at in np.flatnonzero(rows):
            self.flags[at].append(text)

    def _flag_novelty(self, feature: Feature) -> None:
        name, column = sql.ident(feature.name), self.table[feature.name]
        x, missing = feature.numbers(column), column.is_null().to_numpy()
        query = f"SELECT min({name}), max({name}), bool_or({name} IS NULL) FROM __book WHERE NOT __holdout"
        ((low, high, ever_missing),) = self.db.execute(query).fetchall()
        self._flag(np.isnan(x) & ~missing, f"{feature.name} is a category that the model has not seen")
        if not ever_missing:
            self._flag(missing & self.priced, f"{feature.name} is missing, which it never was in training")
        if feature.kind == "numeric" and low is not None:
            self._flag(
                (x < low) | (x > high), f"{feature.name} is outside the training range, {low:.10g} to {high:.10g}"
            )

    def _waterfalls(self, actual: np.ndarray, scale: np.ndarray) -> list[list[dict[str, Any]]]:
        features = self.model.features
        shap, baseline, log_predicted = self.model.explain(self.table)
        chosen = {
            "policy_id": np.arange(len(actual)),
            **{feature.name: self.table[feature.name] for feature in features},
            **{feature.shap: shap[:, feature.position] for feature in features},
            "__actual": pa.array(actual, from_pandas=True),
            "__scale": pa.array(scale, from_pandas=True),
            "__predicted": np.exp(log_predicted),
        }
        with sql.connect() as db:
            db.register("__chosen", pa.table(chosen))
            steps = sql.records(db, sql.render("factors/sql/waterfall.sql", features=features, baseline=baseline))
        return [list(own) for _, own in groupby(steps, key=lambda step: step["policy_id"])]

    def _ranges(self) -> list[Any]:
        """For each quote, the holdout residuals' range in the smallest of its peer groups that has enough."""
        groups = sql.records(
            self.db,
            f"""SELECT peer_group, definition, list(ln(__actual) - __log_predicted) AS residuals
            FROM __groups g JOIN __membership m USING (grp) JOIN __book b USING (__row)
            WHERE __holdout AND reason IS NULL AND peer_group <> 'holdout'
            GROUP BY grp, peer_group, definition
            HAVING count(*) >= CASE peer_group WHEN 'all' THEN {LEAST_FOR_ALL} ELSE {LEAST_RESIDUALS} END
            ORDER BY count(*) DESC, grp""",
        )
        ranges: list[Any] = [None] * len(self.rows)
        with sql.connect() as db:
            db.register("quotes", self.table.append_column("__at", pa.array(range(len(ranges)))))
            for group in groups:
                try:
                    members = db.execute(
                        f"SELECT __at FROM quotes WHERE {sql.enclosed(group['definition'])}"
                    ).fetchall()
                except (duckdb.BinderException, duckdb.ConversionException):
                    continue  # the quotes lack a column that defines it
                # Weibull's positions make the chance that a new residual falls inside exact.
                factors = np.exp(np.quantile(group["residuals"], RANGE, method="weibull"))
                for (at,) in members:
                    ranges[at] = group["peer_group"], *factors.tolist()
        return ranges

    def records(self) -> list[dict[str, Any]]:
        names, records = [feature.name for feature in self.model.features], []
        for at, steps in enumerate(self.steps):
            model, gap = steps[len(names)], steps[len(names) + 1 :]
            group, low, high = self.ranges[at] or (None, None, None)
            effects = {step["feature"]: step["impact_pct"] for step in steps[1 : len(names) + 1]}
            figures = {
                "baseline": steps[0]["rate"],
                "predicted": model["rate"],
                "amount": model["amount"],
                "range_low": low and low * model["rate"],
                "range_high": high and high * model["rate"],
                "range_group": group,
                "actual": gap[0]["rate"] if gap else None,
                "unexplained_pct": gap[0]["impact_pct"] if gap else None,
                **{f"impact_pct: {name}": effects[name] for name in names},
            }
            shown = figures if self.priced[at] else dict.fromkeys(figures)
            records.append(
                {"quote": self.ids[at], "source_row": self.rows[at], **shown, "flags": "; ".join(self.flags[at])}
            )
        return records

    def csv(self) -> str:
        return csv_text(self.records())

    def text(self) -> str:
        blocks = []
        for quote, steps, flags in zip(self.records(), self.steps, self.flags, strict=True):
            priced = quote["predicted"] is not None
            lines = [f"Quote {quote['quote']}", "", waterfall_text(steps, self.terms) if priced else "Not priced."]
            if quote["range_group"]:
                low, high, actual = quote["range_low"], quote["range_high"], quote["actual"]
                line = (
                    f"\n80% of such risks are priced from {low:.3%} to {high:.3%} (peer group {quote['range_group']})."
                )
                verdict = actual and ("below that" if actual < low else "above that" if actual > high else "in line")
                lines.append(f"{line} This quote is {verdict}." if verdict else line)
            blocks.append("\n".join([*lines, *(f"Caution: {flag}." for flag in flags)]))
        return "\n\n\n".join(blocks)


def _stored_model(db: sql.Connection) -> PricingModel:
    ((library, content, params),) = db.execute("SELECT format, content, params FROM model").fetchall()
    features = db.execute("SELECT feature, kind, position, categories FROM features ORDER BY position").fetchall()
    return PricingModel(library, content, json.loads(params), [Feature(*feature) for feature in features])


def _inputs(project: Project) -> set[str]:
    """The source columns that the features come from."""
    used = {name.lower() for name in project.features.kinds}
    used |= {name.lower() for text in project.features.expressions.values() for name in sql.mentions(text, "")}
    return {
        name
        for name in [*named_columns(project.column_plan), *sql_columns(project.column_plan)]
        if name.lower() in used
    }


def _read(project: Project) -> Columns:
    names = [*named_columns(project.column_plan), *sql_columns(project.column_plan)]
    source = Source(Path.cwd(), project.data, names)
    for name in project.features.kinds.keys() - project.features.expressions.keys():
        source.require(name, "[features]")
    if source.not_policy.all():
        raise UserError(f"{project.data.path} has no quotes in it")
    return read_columns(project.column_plan, source, list(filter(source.has, names)))
