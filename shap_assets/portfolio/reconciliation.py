"""Account for every claim of the source, and load back what the model leaves out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError
from shap_assets.portfolio.outcomes import Losses
from shap_assets.portfolio.verdicts import CLAIM_FREE, FILTERED, NOT_A_POLICY, Verdicts, by_reason, faults

SCHEMA = pa.schema(
    {"item": pa.string(), "n_claims": pa.float64(), "amount": pa.float64(), "n_policyholders": pa.int64()}
)


@dataclass(frozen=True)
class Ledger:
    """The source's claims: one entry for each row of a listing, or else of the policies."""

    losses: Losses
    verdicts: Verdicts
    holder: np.ndarray  # a hash of its policy's split_by
    unmatched: np.ndarray
    accepted: np.ndarray  # on a sound policy, though a severity model has no row for one that cost nothing

    def reconciliation(self) -> pa.Table:
        """The other items sum to `source`, so a capped claim is counted once, as modelled."""
        losses, accepted = self.losses, self.accepted
        real = ~self.verdicts.having(NOT_A_POLICY)
        paid = accepted & ~(losses.incurred <= 0)

        def total(entries: np.ndarray, claims: np.ndarray, amount: np.ndarray) -> tuple[float | None, ...]:
            claims, amount = np.nan_to_num(claims[entries]), np.nan_to_num(amount[entries])
            holders = pc.count_distinct(self.holder[entries][(claims != 0) | (amount != 0)]).as_py()
            return claims.sum() if has_claims else None, amount.sum() if has_amounts else None, holders

        has_claims, has_amounts = not np.isnan(losses.reported).all(), not np.isnan(losses.incurred).all()
        items = {
            "source": total(real, losses.reported, losses.incurred),
            "unmatched": total(real & self.unmatched, losses.reported, losses.incurred),
            "excluded": total(real & ~self.unmatched & ~accepted, losses.reported, losses.incurred),
            "not_positive": total(accepted & ~paid, losses.reported, losses.incurred),
            "over_cap": total(paid, losses.reported - losses.counted, losses.incurred - losses.capped),
            "modelled": total(paid, losses.counted, losses.capped),
        }
        return pa.table([list(items), *zip(*items.values(), strict=True)], schema=SCHEMA)

    def loading(self) -> float:
        """The book's net incurred over its modelled amount."""
        net, modelled = self.losses.incurred[self.accepted].sum(), self.losses.capped[self.accepted].sum()
        if net <= 0 < modelled:
            raise UserError(f"the claims come to {net:,.2f} net of recoveries: check the sign of their amounts")
        return float(net / modelled) if modelled > 0 else 1.0

    def check_enough(self, max_unusable: float) -> None:
        """Refuse a book that has lost too many of its claims, by number or by amount."""
        wanted = ~self.verdicts.having(NOT_A_POLICY, FILTERED, CLAIM_FREE)
        for measure, values in (("number", self.losses.reported), ("amount", self.losses.incurred)):
            size = np.abs(values)  # so that a recovery cannot hide a loss
            lost, total = np.nansum(size[wanted & ~self.accepted]), np.nansum(size[wanted])
            if lost > max_unusable * total:
                at_fault = faults(self.verdicts.table().filter(size[~self.verdicts.usable] > 0))
                raise UserError(
                    f"{lost / total:.1%} of the claims by {measure} ({lost:,.0f} of {total:,.0f}) are unmatched or "
                    f"excluded, over the limit of {max_unusable * 100:g}%. They are in these rows:\n"
                    f"{by_reason(at_fault)}\nMend them, or raise [data] max_unusable"
                )
