"""From the sources to the policies that are modelled, with an account of everything that is not."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets.errors import UserError
from shap_assets.portfolio import reconciliation
from shap_assets.portfolio.columns import Columns, named_columns, read_columns, sql_columns
from shap_assets.portfolio.holdout import hashed, hashed_content, held_out
from shap_assets.portfolio.listing import EXCLUDED_CLAIMS, NO_POLICY, listing_columns, read_listing
from shap_assets.portfolio.outcomes import Losses, current_premium, losses_in_rows, outcome
from shap_assets.portfolio.reconciliation import Ledger
from shap_assets.portfolio.verdicts import CLAIM_FREE, EXPECTED, NOTHING_PAID, Verdicts, check_enough_rows, judge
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
    further = sql_columns(plan)
    source = _open(plan, plan.data, data, named_columns(plan), further)
    columns = read_columns(plan, source, [*named_columns(plan), *filter(source.has, further)])
    policy_id = columns.joined(plan.data.id)
    holder = columns.joined(plan.data.split_by) if plan.data.split_by else policy_id
    verdicts = judge(plan, columns, policy_id, holder)
    unit = hashed(holder) if plan.data.id or plan.data.split_by else hashed_content(plan, columns.table)

    losses, ledger, excluded_claims = None, None, EXCLUDED_CLAIMS.empty_table()
    if plan.claims:
        listed = _open(plan, plan.claims, claims, listing_columns(plan.claims), {})
        listing = read_listing(plan.claims, plan.target.cap, listed, columns, policy_id, verdicts)
        losses, excluded_claims = listing.by_policy(len(policy_id)), listing.excluded()
        unmatched = listing.row == NO_POLICY
        holders = np.where(unmatched, hashed(listing.key), unit[listing.row])
        ledger = Ledger(listing.claims, listing.verdicts, holders, unmatched, listing.verdicts.usable)
        if plan.target.kind == "severity":
            claimed = np.isin(np.arange(len(policy_id)), listing.row)
            verdicts.overrule(~claimed & ~verdicts.having(*EXPECTED), CLAIM_FREE)
    elif plan.target.of_claims:
        losses = losses_in_rows(plan, columns)
        ledger = Ledger(losses, verdicts, unit, np.zeros(len(policy_id), bool), verdicts.usable)
    if losses and plan.target.kind == "severity":
        verdicts.exclude(losses.capped == 0, NOTHING_PAID)

    excluded = verdicts.table(policy_id=policy_id)
    if ledger and plan.claims:  # claims that match nothing would also explain a severity model with no rows
        ledger.check_enough(plan.data.max_unusable)
    check_enough_rows(excluded, int(verdicts.usable.sum()), plan.data.max_unusable)
    if ledger and not plan.claims:
        ledger.check_enough(plan.data.max_unusable)
    rows = _usable_rows(plan, columns, verdicts, losses, policy_id, unit)
    if ledger is None:
        return Policies(rows, excluded)
    loading = ledger.loading() if plan.target.of_amounts else 1.0
    return Policies(rows, excluded, loading, ledger.reconciliation(), excluded_claims)


def _open(
    plan: ColumnPlan, origin: Origin, snapshot: Snapshot | None, needed: dict[str, str], optional: dict[str, str]
) -> Source:
    source = Source(plan.folder, origin, [*needed, *optional], plan.timezone, snapshot)
    for name, setting in needed.items():
        source.require(name, setting)
    return source


def _usable_rows(
    plan: ColumnPlan, columns: Columns, verdicts: Verdicts, losses: Losses | None, policy_id: Any, unit: np.ndarray
) -> pa.Table:
    figures = dict(vars(outcome(plan, columns, losses)))
    if losses and (plan.claims or plan.target.amount):
        figures["incurred"] = losses.incurred
    if plan.current_premium:
        figures["current"] = current_premium(plan, columns, plan.current_premium)
    usable = verdicts.usable
    table = pa.table(
        {
            "policy_id": policy_id,
            **{name: columns.table[name] for name in columns.table.column_names if name.lower() != "policy_id"},
            "__row": np.cumsum(usable, dtype=np.int32) - 1,
            "__period": pa.nulls(len(usable), pa.int32()) if columns.period is None else columns.period,
            **{f"__{key}": pa.array(value, from_pandas=True) for key, value in figures.items()},
            "__unit": unit,
        }
    )
    table = table if usable.all() else table.filter(usable)
    for name in plan.features.kinds:
        if table[name].null_count == len(table):
            raise UserError(f"[features] {name!r} is missing for every policy: fill it in, or remove it")
    return table.append_column("__holdout", pa.array(held_out(plan, table, table["__unit"].to_numpy())))
