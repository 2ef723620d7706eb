"""Give each policy a number that stays with it as the data grows, and a side of the holdout."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.chance import mixed
from shap_assets.errors import UserError
from shap_assets.portfolio.columns import evaluate, modelled_columns
from shap_assets.settings.columns import ColumnPlan


def hashed(text: Any) -> np.ndarray:
    """Half of each value's md5, which no library's upgrade can change."""
    query = "SELECT md5_number_upper(coalesce(unit, '')) FROM units"
    return sql.select(query, units=pa.table({"unit": text}))[0].to_numpy()


def hashed_content(plan: ColumnPlan, table: pa.Table) -> np.ndarray:
    """Identify rows that have no id by the cells that the model reads, and rows alike in those by their order.

    No other column counts, so keeping one or grouping by it moves no policy.
    """
    modelled = modelled_columns(plan) | {name.lower() for name in (plan.claims.on if plan.claims else [])}
    content = np.zeros(len(table), np.uint64)
    for name in sorted(table.column_names, key=str.lower):
        if name.lower() in modelled:
            content = mixed(content ^ _bits(table[name]))
    order = np.argsort(content, kind="stable")
    in_order = content[order]
    place = np.arange(len(table))
    first_alike = np.maximum.accumulate(np.where(in_order != np.roll(in_order, 1), place, 0))
    content[order] += (place - first_alike).astype(np.uint64)
    return mixed(content)


def _bits(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(column.type):  # in lower case, as the commonest spelling may change
        encoded = column.fill_null("").dictionary_encode().combine_chunks()
        return hashed(pc.utf8_lower(encoded.dictionary))[encoded.indices]
    # At the model's precision, as further digits vary with the program that saved or worked out a number.
    numbers = (column.cast(pa.int32()) if pa.types.is_date(column.type) else column).cast(pa.float32(), safe=False)
    return (numbers.fill_null(np.inf).to_numpy() + 0).view(np.uint32)  # adding 0 turns -0 into 0


def held_out(plan: ColumnPlan, policies: pa.Table) -> np.ndarray:
    """Hold out a share of the units, or the policies that meet a condition."""
    if not isinstance(plan.holdout, str):
        return policies["__unit"].to_numpy() / 2.0**64 < plan.holdout
    held = evaluate(policies, plan.holdout, "BOOLEAN", "[model] holdout", plan.timezone).fill_null(False).to_numpy()
    if held.all() or not held.any():
        raise UserError(
            f"[model] holdout = {plan.holdout!r} holds {'all' if held.any() else 'none'} of the {len(held):,} "
            "policies: give a condition that some meet and others do not, or a share such as 0.2"
        )
    return held
