"""Decide which rows are usable policies, and why each of the others is not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.portfolio.columns import Columns, evaluate, named_columns, read_columns, sql_columns
from shap_assets.reading.source import Source
from shap_assets.reading.values import strings
from shap_assets.settings.columns import ColumnPlan
from shap_assets.settings.target import TARGET_KEYS

NOT_A_POLICY = "not a policy (a total, note or heading)"
FILTERED = "left out by where"
CLAIM_FREE = "no claims"
EXPECTED = (NOT_A_POLICY, FILTERED, CLAIM_FREE)  # these do not count as unusable
OUTLIER_FACTOR, OUTLIER_SIGMAS = 50, 5


class Verdicts:
    """Each row's first reason for exclusion."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.reasons: list[tuple[str, str | None]] = []  # with the column at fault
        self.of_row = np.full(len(columns.table), -1, np.int16)

    @property
    def usable(self) -> np.ndarray:
        return self.of_row < 0

    def exclude(self, rows: Any, reason: str, column: str | None = None) -> None:
        if (rows := np.asarray(rows) & self.usable).any():
            self.of_row[rows] = len(self.reasons)
            self.reasons.append((reason, column))

    def exclude_unreadable(self) -> None:
        for name, rows, expected in self.columns.unreadable:
            self.exclude(rows, f"{name} is not {expected}", name)

    def require(self, values: np.ndarray, label: str, column: str | None, zero_allowed: bool = False) -> None:
        self.exclude(np.isnan(values), f"{label} is missing")
        self.exclude(values < 0, f"{label} is negative", column)
        if not zero_allowed:
            self.exclude(values == 0, f"{label} is zero")

    def table(self, policy_id: Any, folder: Path) -> pa.Table:
        source, rows = self.columns.source, np.flatnonzero(~self.usable)
        value = np.full(len(rows), None, object)
        for at, (_, column) in enumerate(self.reasons):
            if column:
                here = self.of_row[rows] == at
                value[here] = strings(source.raw(column).take(rows[here])).to_pylist()
        files = [
            str(s.path.relative_to(folder)) if s.path.is_relative_to(folder) else s.path.name for s in source.sheets
        ]
        return pa.table(
            {
                "source_row": source.rows[rows],
                "policy_id": policy_id.take(rows),
                "reason": pa.array([reason for reason, _ in self.reasons], pa.string()).take(self.of_row[rows]),
                "value": pa.array(value, pa.string()),
                "source_file": pa.array(files).take(source.file_of[rows]),
            }
        )


@dataclass(frozen=True)
class Outcome:
    actual: np.ndarray
    weight: np.ndarray
    scale: np.ndarray  # what turns a rate into an amount: the limit, the exposure, or 1 for severity
    claims: np.ndarray  # NaN if the project names none


def outcome(plan: ColumnPlan, columns: Columns) -> Outcome:
    """Work out the target. A column that a quote lacks gives NaN."""
    target, n = plan.target, len(columns.table)
    unknown, ones = np.full(n, np.nan), np.ones(n)
    given = {key: columns.numbers(name) for key, name in target.columns.items() if name in columns.table.column_names}
    if columns.years is not None:
        given.setdefault("exposure", columns.years)
    top, bottom = (given.get(key, unknown) for key in TARGET_KEYS[target.kind])
    claims = given.get("claims", unknown)
    with np.errstate(divide="ignore", invalid="ignore"):
        if target.kind == "rate_on_line":
            return Outcome(top / (ones if columns.years is None else columns.years) / bottom, ones, bottom, claims)
        if target.cap:
            top = np.minimum(top, target.cap * np.fmax(claims, 1))
        return Outcome(top / bottom, bottom, ones if target.kind == "severity" else bottom, claims)


@dataclass(frozen=True)
class Policies:
    rows: pa.Table  # policy_id, the named columns, and the outcome in columns that start with __
    excluded_policies: pa.Table
    loading: float = 1.0  # the book's net incurred over its modelled amount


def clean(plan: ColumnPlan) -> Policies:
    """Sort every row of the source into the usable policies and the excluded ones."""
    named, further = named_columns(plan), sql_columns(plan)
    source = Source(plan.folder, plan.data, [*named, *further])
    for name, setting in named.items():
        source.require(name, setting)
    columns = read_columns(plan, source, [*named, *filter(source.has, further)])
    policy_id = columns.joined(plan.data.id)
    unit = columns.joined(plan.data.split_by) if plan.data.split_by else policy_id
    result = outcome(plan, columns)
    verdicts = _judge(plan, columns, result, policy_id, unit)
    rejects = verdicts.table(policy_id, plan.folder)
    counts = {row["values"]: row["counts"] for row in pc.value_counts(rejects["reason"]).to_pylist()}
    usable = verdicts.usable
    _check_enough(plan, int(usable.sum()), counts, rejects)

    own = [name for name in columns.table.column_names if name.lower() != "policy_id"]
    table = pa.table(
        {
            "policy_id": policy_id,
            **{name: columns.table[name] for name in own},
            "__row": np.cumsum(usable, dtype=np.int32) - 1,
            "__period": pa.nulls(len(usable), pa.int32()) if columns.period is None else columns.period,
            **{f"__{key}": pa.array(value, from_pandas=True) for key, value in vars(result).items()},
            "__unit": unit,
        }
    )
    del source, columns, verdicts
    with sql.connect() as db:
        db.register("judged", table if usable.all() else table.filter(usable))
        rows = db.sql(sql.render("portfolio/policies.sql", holdout=plan.holdout)).to_arrow_table()
    return Policies(rows, rejects)


def _judge(plan: ColumnPlan, columns: Columns, result: Outcome, policy_id: Any, unit: Any) -> Verdicts:
    data, target, verdicts = plan.data, plan.target, Verdicts(columns)
    top, bottom = (target.columns.get(key) for key in TARGET_KEYS[target.kind])
    assert top is not None
    verdicts.exclude(columns.source.not_policy, NOT_A_POLICY)
    verdicts.exclude(_unlabelled_totals(columns, [name for name in (top, bottom) if name]), NOT_A_POLICY)
    wanted = evaluate(columns.table, data.where, "BOOLEAN", "[data] where") if data.where else None
    if wanted is not None:
        verdicts.exclude(pc.invert(wanted).fill_null(False), FILTERED)
    if target.kind == "severity":
        verdicts.exclude((result.claims == 0) & ~(np.abs(columns.numbers(top)) > 0), CLAIM_FREE)
    verdicts.exclude_unreadable()
    if wanted is not None:
        verdicts.exclude(wanted.is_null(), FILTERED)

    verdicts.exclude(policy_id.is_null(), "id is missing")
    verdicts.exclude(unit.is_null(), "split_by is missing")
    if columns.years is not None and (target.kind == "rate_on_line" or bottom is None):
        verdicts.require(columns.years, "term", None)
    if bottom:
        verdicts.require(columns.numbers(bottom), bottom, bottom)
    verdicts.require(columns.numbers(top), top, top, zero_allowed=target.kind in ("frequency", "pure_premium"))
    if data.id:
        verdicts.exclude(_repeats(policy_id, verdicts.usable), "id repeats an earlier row")
    if target.kind == "rate_on_line" and verdicts.usable.any():
        wild = _outliers(result.actual, verdicts.usable, target.outlier_factor)
        verdicts.exclude(wild, "rate on line is wildly out of line", bottom)
    return verdicts


def _unlabelled_totals(columns: Columns, names: list[str]) -> np.ndarray:
    """Mark a file's last row if it has gaps and is the sum of the others in each named column."""
    source, totals = columns.source, np.zeros(len(columns.table), bool)
    for at in range(len(source.sheets)):
        rows = np.flatnonzero((source.file_of == at) & ~source.not_policy)
        if len(rows) > 5 and None in columns.table.slice(rows[-1], 1).to_pylist()[0].values():
            numbers = (columns.numbers(name)[rows] for name in names)
            totals[rows[-1]] = all(np.isclose(x[-1], np.nansum(x[:-1]), rtol=1e-4) for x in numbers)
    return totals


def _repeats(policy_id: Any, usable: np.ndarray) -> np.ndarray:
    repeats = np.zeros(len(usable), bool)
    with sql.connect() as db:
        db.register("ids", pa.table({"id": policy_id}))
        hashes = np.sort(db.sql("SELECT hash(id) AS h FROM ids WHERE id IS NOT NULL").to_arrow_table()["h"])
    if (hashes[1:] == hashes[:-1]).any():
        repeats[usable] = policy_id.filter(usable).to_pandas().duplicated()
    return repeats


def _outliers(rate: np.ndarray, usable: np.ndarray, factor: float | None) -> np.ndarray:
    """Mark rates far from the median: by 50 times, and by 5 robust standard deviations of the log."""
    log_rate = np.log(rate, where=usable, out=np.zeros(len(rate)))
    distance = np.abs(log_rate - np.median(log_rate[usable]))
    sigma = 1.4826 * np.median(distance[usable])
    return distance > (np.log(factor) if factor else max(np.log(OUTLIER_FACTOR), OUTLIER_SIGMAS * sigma))


def _check_enough(plan: ColumnPlan, usable: int, counts: dict[str, int], rejects: pa.Table) -> None:
    unusable = {reason: count for reason, count in counts.items() if reason not in EXPECTED}
    total = usable + sum(unusable.values())
    if usable and total - usable <= plan.data.max_unusable * total:
        return
    lines = []
    for reason, count in sorted((unusable or counts).items(), key=lambda item: -item[1]):
        first = rejects.filter(pc.equal(rejects["reason"], reason)).slice(0, 1).to_pylist()[0]
        example = f": {first['value']!r}" if first["value"] else ""
        lines.append(f"  {count:,} × {reason} (first in {first['source_file']}, row {first['source_row']}{example})")
    if not unusable:
        raise UserError("\n".join(["no policy is left to model:", *lines]))
    raise UserError(
        "\n".join(
            [
                f"{total - usable:,} of {total:,} rows are unusable, over the limit of {plan.data.max_unusable:.0%}:",
                *lines,
                "Mend them, leave them out with [data] where, or raise [data] max_unusable",
            ]
        )
    )
