"""Decide which rows are usable policies, and why each of the others is not."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.portfolio.columns import Columns, evaluate
from shap_assets.portfolio.outcomes import outcome
from shap_assets.reading.source import Source
from shap_assets.reading.values import strings
from shap_assets.settings.columns import ColumnPlan
from shap_assets.settings.target import TARGET_KEYS

NOT_A_POLICY = "not a policy (a total, note or heading)"
FILTERED = "left out by where"
CLAIM_FREE = "no claims"
NOTHING_PAID = "only nil or negative claims"
EXPECTED = (NOT_A_POLICY, FILTERED, CLAIM_FREE, NOTHING_PAID)  # these do not count as unusable
OUTLIER_FACTOR, OUTLIER_SIGMAS = 50, 5
SIGMAS_IN_MAD = 1.4826  # a normal distribution's standard deviation over its median absolute deviation
FEWEST_SUMMED = 5  # rows above a total; among fewer, one may be the sum of the rest by chance


class Verdicts:
    """Each row's first reason for exclusion."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.reasons: list[tuple[str, str | None]] = []  # with the column at fault
        self.of_row = np.full(len(source.rows), -1, np.int16)

    @property
    def usable(self) -> np.ndarray:
        return self.of_row < 0

    def having(self, *reasons: str) -> np.ndarray:
        return np.isin(self.of_row, [at for at, (reason, _) in enumerate(self.reasons) if reason in reasons])

    def overrule(self, rows: np.ndarray, reason: str, column: str | None = None) -> None:
        if rows.any():
            self.of_row[rows] = len(self.reasons)
            self.reasons.append((reason, column))

    def exclude(self, rows: Any, reason: str, column: str | None = None) -> None:
        self.overrule(np.asarray(rows) & self.usable, reason, column)

    def require(self, values: np.ndarray, label: str, column: str | None, zero_allowed: bool = False) -> None:
        self.exclude(np.isnan(values), f"{label} is missing")
        self.exclude(values < 0, f"{label} is negative", column)
        if not zero_allowed:
            self.exclude(values == 0, f"{label} is zero")

    def table(self, **columns: Any) -> pa.Table:
        """List the excluded rows, with their entries in `columns`."""
        source, rows = self.source, np.flatnonzero(~self.usable)
        value = np.full(len(rows), None, object)
        for at, (_, column) in enumerate(self.reasons):
            if column:
                here = self.of_row[rows] == at
                value[here] = strings(source.raw(column).take(rows[here])).to_pylist()
        return pa.table(
            {
                "source_row": source.rows[rows],
                **{name: column.take(rows) for name, column in columns.items()},
                "reason": pa.array([reason for reason, _ in self.reasons], pa.string()).take(self.of_row[rows]),
                "value": pa.array(value, pa.string()),
                "source_file": pa.array(source.files).take(source.file_of[rows]),
            }
        )


def judge(plan: ColumnPlan, columns: Columns, policy_id: Any, holder: Any) -> Verdicts:
    """Judge each row on its own cells. `holder` is its split_by value."""
    data, target, verdicts = plan.data, plan.target, Verdicts(columns.source)
    summed = [columns.numbers(target.columns[key]) for key in TARGET_KEYS[target.kind] if key in target.columns]
    verdicts.exclude(columns.source.not_policy, NOT_A_POLICY)
    verdicts.exclude(unlabelled_totals(columns.source, columns.table, summed), NOT_A_POLICY)
    wanted = evaluate(columns.table, data.where, "BOOLEAN", "[data] where", plan.timezone) if data.where else None
    if wanted is not None:
        verdicts.exclude(pc.invert(wanted).fill_null(False), FILTERED)
    if target.kind == "severity" and not plan.claims:
        amount, claims = summed
        verdicts.exclude((claims == 0) & ~(np.abs(amount) > 0), CLAIM_FREE)
    for name, rows, expected in columns.unreadable:
        verdicts.exclude(rows, f"{name} is not {expected}", name)
    if wanted is not None:
        verdicts.exclude(wanted.is_null(), FILTERED)

    verdicts.exclude(policy_id.is_null(), "id is missing")
    verdicts.exclude(holder.is_null(), "split_by is missing")
    _require_target(plan, columns, verdicts)
    if data.id:
        verdicts.exclude(_repeats(policy_id, verdicts.usable), "id repeats an earlier row")
    if not target.of_claims and verdicts.usable.any():
        wild = _outliers(outcome(plan, columns).actual, verdicts.usable, target.outlier_factor)
        verdicts.exclude(wild, f"{target.kind.replace('_', ' ')} is wildly out of line", target.limit or target.premium)
    return verdicts


def _require_target(plan: ColumnPlan, columns: Columns, verdicts: Verdicts) -> None:
    target = plan.target
    term_is_exposure = target.has_exposure and target.exposure is None
    if columns.years is not None and (term_is_exposure or not target.of_claims):
        verdicts.require(columns.years, "term", None)
    for key in ("limit", "exposure", "premium"):
        if name := target.columns.get(key):
            verdicts.require(columns.numbers(name), name, name)
    if target.claims and "claims" in TARGET_KEYS[target.kind]:
        claims = columns.numbers(target.claims)
        verdicts.require(claims, target.claims, target.claims, zero_allowed=True)
        if target.amount:  # a cost with no claim has no severity
            verdicts.exclude((claims == 0) & (columns.numbers(target.amount) > 0), f"{target.claims} is zero")
    if target.amount:
        verdicts.exclude(np.isnan(columns.numbers(target.amount)), f"{target.amount} is missing")


def unlabelled_totals(source: Source, table: pa.Table, summed: list[np.ndarray]) -> np.ndarray:
    """Mark a file's last row if it has gaps in `table`, and is the sum of the others in each of `summed`."""
    totals = np.zeros(len(table), bool)
    for at in range(len(source.sheets) if summed else 0):
        rows = np.flatnonzero((source.file_of == at) & ~source.not_policy)
        if len(rows) > FEWEST_SUMMED and any(not column[rows[-1]].is_valid for column in table.columns):
            totals[rows[-1]] = all(np.isclose(x[rows[-1]], np.nansum(x[rows[:-1]]), rtol=1e-4) for x in summed)
    return totals


def _repeats(policy_id: Any, usable: np.ndarray) -> np.ndarray:
    repeats = np.zeros(len(usable), bool)
    hashes = np.sort(sql.select("SELECT hash(id) FROM ids WHERE id IS NOT NULL", ids=pa.table({"id": policy_id}))[0])
    if (hashes[1:] == hashes[:-1]).any():
        repeats[usable] = policy_id.filter(usable).to_pandas().duplicated()
    return repeats


def _outliers(rate: np.ndarray, usable: np.ndarray, factor: float | None) -> np.ndarray:
    """Mark rates far from the median: by 50 times, and by 5 robust standard deviations of the log."""
    log_rate = np.log(rate, where=usable, out=np.zeros(len(rate)))
    distance = np.abs(log_rate - np.median(log_rate[usable]))
    sigma = SIGMAS_IN_MAD * np.median(distance[usable])
    return distance > (np.log(factor) if factor else max(np.log(OUTLIER_FACTOR), OUTLIER_SIGMAS * sigma))


def faults(excluded: pa.Table) -> pa.Table:
    """The excluded rows that should have been usable."""
    return excluded.filter(pc.invert(pc.is_in(excluded["reason"], pa.array(EXPECTED))))


def by_reason(excluded: pa.Table) -> str:
    """A line for each reason, the commonest first, with its count and its first row."""
    lines = []
    for found in sorted(pc.value_counts(excluded["reason"]).to_pylist(), key=lambda found: -found["counts"]):
        (first,) = excluded.slice(pc.index(excluded["reason"], found["values"]).as_py(), 1).to_pylist()
        example = f": {first['value']!r}" if first["value"] else ""
        place = f"first in {first['source_file']}, row {first['source_row']}"
        lines.append(f"  {found['counts']:,} × {found['values']} ({place}{example})")
    return "\n".join(lines)


def check_enough_rows(excluded: pa.Table, n_usable: int, max_unusable: float) -> None:
    unusable = faults(excluded)
    total = n_usable + len(unusable)
    if len(unusable) > max_unusable * total:
        raise UserError(
            f"{len(unusable):,} of {total:,} rows are unusable, over the limit of {max_unusable * 100:g}%:\n"
            f"{by_reason(unusable)}\nMend them, leave them out with [data] where, or raise [data] max_unusable"
        )
