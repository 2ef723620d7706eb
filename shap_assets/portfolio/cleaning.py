"""From the sources to the policies that are modelled, with an account of everything that is not."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets.errors import UserError
from shap_assets.portfolio import reconciliation
from shap_assets.portfolio.columns import Columns, named_columns, read_columns, sql_columns
from shap_assets.portfolio.holdout import hashed, hashed_content, held_out
from shap_assets.portfolio.listing import EXCLUDED_CLAIMS, listing_columns, read_listing
from shap_assets.portfolio.outcomes import Losses, current_premium, losses_in_rows, outcome
from shap_assets.portfolio.reconciliation import Ledger
from shap_assets.portfolio.verdicts import CLAIM_FREE, EXPECTED, NOTHING_PAID, by_reason, check_enough_rows, judge
from shap_assets.reading.snapshot import Snapshot
from shap_assets.reading.source import Source
from shap_assets.settings.columns import ColumnPlan
from shap_assets.settings.data import Origin


@dataclass(frozen=True)
class Policies:
    rows: pa.Table  # policy_id, the named columns, and the outcome in columns that start with __
    excluded_policies: pa.Table
    loading: float = 1.0  # the book's net incurred over its modelled amount
    reconciliation: pa.Table = field(default_factory=reconciliation.SCHEMA.empty_table)
    excluded_claims: pa.Table = field(default_factory=EXCLUDED_CLAIMS.empty_table)  # the rows of a listing


def clean(plan: ColumnPlan, data: Snapshot | None = None, claims: Snapshot | None = None) -> Policies:
    """Sort every row into the usable policies and the excluded ones. A source with no snapshot is read as it is now."""
    columns, usable, accounts = _read_and_judge(plan, data, claims)
    if not usable.all():
        mask = pa.array(usable)
        for name in columns:  # one at a time, and with the source let go, so that the book is never held twice
            columns[name] = columns[name].filter(mask)
    rows = pa.table(columns)
    for name in plan.features.kinds:
        if rows[name].null_count == len(rows):
            raise UserError(f"[features] {name!r} is missing for every policy: fill it in, or remove it")
    return Policies(rows.append_column("__holdout", pa.array(held_out(plan, rows))), **accounts)


def _read_and_judge(
    plan: ColumnPlan, data: Snapshot | None, claims: Snapshot | None
) -> tuple[dict[str, Any], np.ndarray, dict[str, Any]]:
    """Return the policies' columns for every row, which rows are usable, and the other fields of Policies."""
    further = sql_columns(plan)
    source = _open(plan, plan.data, data, named_columns(plan), further)
    columns = read_columns(plan, source, [*named_columns(plan), *filter(source.has, further)])
    policy_id = columns.joined(plan.data.id)
    holder = columns.joined(plan.data.split_by) if plan.data.split_by else policy_id
    verdicts = judge(plan, columns, policy_id, holder)
    unit = hashed(holder) if plan.data.id or plan.data.split_by else hashed_content(plan, columns.table)

    accounts: dict[str, Any] = {}
    losses, ledger = None, None
    if plan.claims:
        listed = _open(plan, plan.claims, claims, listing_columns(plan.claims), {})
        listing = read_listing(plan.claims, plan.target.cap, listed, columns, policy_id, verdicts)
        losses, ledger = listing.by_policy(len(unit)), listing.ledger(unit)
        accounts["excluded_claims"] = listing.excluded()
        if plan.target.kind == "severity":  # a policy with no claim is not needed, whatever is wrong with it
            verdicts.overrule(~np.isin(np.arange(len(unit)), listing.row) & ~verdicts.having(*EXPECTED), CLAIM_FREE)
    elif plan.target.of_claims:
        losses = losses_in_rows(plan, columns)
        ledger = Ledger(losses, verdicts, unit, np.zeros(len(unit), bool), verdicts.usable)
    if losses and plan.target.kind == "severity":
        verdicts.exclude(losses.capped == 0, NOTHING_PAID)

    accounts["excluded_policies"] = excluded = verdicts.table(policy_id=policy_id)
    check_enough_rows(excluded, int(verdicts.usable.sum()), plan.data.max_unusable)
    if ledger:
        ledger.check_enough(plan.data.max_unusable)
        accounts["reconciliation"] = ledger.reconciliation()
        accounts["loading"] = ledger.loading() if plan.target.of_amounts else 1.0
    if not verdicts.usable.any():
        raise UserError(f"no policy is left to model:\n{by_reason(excluded)}")

    rows = {
        "policy_id": policy_id,
        **{name: columns.table[name] for name in columns.table.column_names if name.lower() != "policy_id"},
        "__row": pa.array(np.cumsum(verdicts.usable, dtype=np.int32) - 1),
        "__period": pa.nulls(len(unit), pa.int32()) if columns.period is None else columns.period,
        **{f"__{key}": pa.array(values, from_pandas=True) for key, values in _figures(plan, columns, losses).items()},
        "__unit": pa.array(unit),
    }
    return rows, verdicts.usable, accounts


def _open(
    plan: ColumnPlan, origin: Origin, snapshot: Snapshot | None, needed: dict[str, str], optional: dict[str, str]
) -> Source:
    source = Source(plan.folder, origin, [*needed, *optional], plan.timezone, snapshot)
    for name, setting in needed.items():
        source.require(name, setting)
    return source


def _figures(plan: ColumnPlan, columns: Columns, losses: Losses | None) -> dict[str, np.ndarray]:
    figures = dict(vars(outcome(plan, columns, losses)))
    if losses and (plan.claims or plan.target.amount):
        figures["incurred"] = losses.incurred
    if plan.current_premium:
        figures["current"] = current_premium(plan, columns, plan.current_premium)
    return figures
