"""Read a claims listing, and find each claim's policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.portfolio.columns import Columns
from shap_assets.portfolio.holdout import hashed
from shap_assets.portfolio.outcomes import Losses
from shap_assets.portfolio.reconciliation import Ledger
from shap_assets.portfolio.verdicts import FILTERED, NOT_A_POLICY, Verdicts, unlabelled_totals
from shap_assets.reading.source import Request, Source
from shap_assets.reading.values import strings
from shap_assets.settings.data import Claims

NO_POLICY = -1
EXCLUDED_CLAIMS = pa.schema(
    {"source_row": pa.int64(), "key": pa.string(), "amount": pa.float64()}
    | dict.fromkeys(["reason", "value", "source_file"], pa.string())
)


@dataclass(frozen=True)
class Listing:
    """One entry for each row of the listing."""

    claims: Losses
    row: np.ndarray  # of its policy in the source, or NO_POLICY
    verdicts: Verdicts
    key: Any  # its values of `on`, as text

    def by_policy(self, n_rows: int) -> Losses:
        usable = self.verdicts.usable
        return Losses(*(np.bincount(self.row[usable], x[usable], n_rows) * 1.0 for x in vars(self.claims).values()))

    def ledger(self, unit: np.ndarray) -> Ledger:
        """`unit` identifies each policy's holder. A claim with no policy has only its key."""
        unmatched = self.row == NO_POLICY
        holder = np.where(unmatched, hashed(self.key), unit[self.row])
        return Ledger(self.claims, self.verdicts, holder, unmatched, self.verdicts.usable)

    def excluded(self) -> pa.Table:
        return self.verdicts.table(key=self.key, amount=pa.array(self.claims.incurred, from_pandas=True))


def listing_columns(settings: Claims) -> dict[str, str]:
    """The columns that [claims] names, with the setting that does."""
    date = {settings.date: "[claims] date"} if settings.date else {}
    return dict.fromkeys(settings.on, "[claims] on") | {settings.amount: "[claims] amount"} | date


def read_listing(
    settings: Claims, cap: float | None, source: Source, policies: Columns, policy_id: Any, judged: Verdicts
) -> Listing:
    """Match the claims in `source` to the policies' rows, and say why any is not modelled."""
    on: list[Request] = [(name, "date" if policies.source.guess(name, 0.5) == "date" else "id") for name in settings.on]
    date: list[Request] = [(settings.date, "date")] if settings.date else []
    parsed = source.read(dict.fromkeys([*on, (settings.amount, "number"), *date]))
    theirs = policies.source.read(dict.fromkeys(on))
    amount = parsed[settings.amount, "number"].values.to_numpy(zero_copy_only=False)

    claims = {f"key_{at}": strings(parsed[request].values) for at, request in enumerate(on)}
    rows = {f"key_{at}": strings(theirs[request].values) for at, request in enumerate(on)}
    key = pc.binary_join_element_wise(*claims.values(), "/", null_handling="replace")
    if date:
        claims["day"] = parsed[date[0]].values
        rows["first_day"], rows["last_day"] = policies.cover
    rows |= {"policy_id": policy_id, "usable": judged.usable, "row": np.arange(len(judged.usable))}
    row, doubtful = _match(pa.table(claims), pa.table(rows).filter(~judged.having(NOT_A_POLICY)))
    if doubtful.any():
        at = int(doubtful.argmax())
        dated = "" if date else ", or give [claims] date and [data] term"
        raise UserError(
            f"{doubtful.sum():,} claims fit several policies (first in {source.files[source.file_of[at]]}, "
            f"row {source.rows[at]}: {key[at].as_py()!r}): add a column that tells them apart to [claims] on{dated}"
        )

    verdicts, matched = Verdicts(source), row != NO_POLICY
    verdicts.exclude(source.not_policy | (unlabelled_totals(source, pa.table(claims), [amount])), NOT_A_POLICY)
    verdicts.exclude(matched & judged.having(FILTERED)[row], FILTERED)
    for (name, _), column in parsed.items():
        if column.unreadable is not None:
            verdicts.exclude(column.unreadable, f"{name} is not {column.expected}", name)
        verdicts.exclude(column.values.is_null(), f"{name} is missing")
    in_force = f" and is in force on its {settings.date}" if date else ""
    verdicts.exclude(~matched, f"no policy has its {' and '.join(settings.on)}{in_force}", settings.on[0])
    for at, (reason, _) in enumerate(judged.reasons):
        verdicts.exclude(judged.of_row[row] == at, f"its policy is excluded: {reason}")
    return Listing(Losses.of(np.ones(len(amount)), amount, cap), row, verdicts, key)


def _match(claims: pa.Table, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Return each claim's row, and whether another policy fits it as well."""
    keys = [name for name in claims.column_names if name != "day"]
    query = sql.render("portfolio/match.sql", keys=", ".join(keys), dated="day" in claims.column_names)
    found = sql.select(query, claims=claims.append_column("claim", pa.array(np.arange(len(claims)))), policies=rows)
    matched = found["claim"].to_numpy()
    row, doubtful = np.full(len(claims), NO_POLICY), np.zeros(len(claims), bool)
    row[matched], doubtful[matched] = found["row"].to_numpy(), found["doubtful"].to_numpy()
    return row, doubtful
