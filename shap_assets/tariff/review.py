"""Compare a proposed tariff with the rates in force: who pays more, and which of the two is nearer the truth."""

import logging
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from shap_assets.errors import UserError
from shap_assets.portfolio.peer_groups import Groups
from shap_assets.settings.tariff import Basis
from shap_assets.tariff.policyholders import Policyholders
from shap_assets.tariff.rates import RateTable

log = logging.getLogger(__name__)
EDGES = [-25, -15, -10, -5, 0, 5, 10, 15, 25]  # in per cent; a band is low < change ≤ high
BANDS = [
    f"{EDGES[0]:+}% or lower",
    *(f"{low:+}% to {high:+}%".replace("+0%", "0%") for low, high in pairwise(EDGES)),
    f"over {EDGES[-1]:+}%",
]
DECIMALS = 4  # of a change in per cent: what is smaller comes from the digits that a saved file drops


@dataclass(frozen=True)
class Amounts:
    """Every policy's amounts, which are NaN if it has no rate in force."""

    current: np.ndarray
    proposed: np.ndarray


@dataclass(frozen=True)
class Review:
    off_balance: float | None
    basis: Basis | None
    amounts: Amounts | None
    policy_changes: pa.Table
    double_lift: pa.Table


def compare(
    policies: pa.Table,
    rates: np.ndarray,
    in_force: RateTable | None,
    holders: Policyholders,
    by_exposure: bool,
    basis: Basis | None,
) -> Review:
    """`rates` are the proposed ones. If they are `by_exposure`, the premiums in force may have either `basis`."""
    if in_force is None and "__current" not in policies.column_names:
        return Review(None, None, None, pa.table({}), pa.table({}))
    scale = policies["__scale"].to_numpy()
    current = in_force.rates(policies) * scale if in_force else policies["__current"].to_numpy()
    compared = current > 0
    if not compared.any():
        raise UserError("[tariff] current_premium is above 0 for no policy: name the column of premiums in force")
    if by_exposure and basis is None:
        basis = "earned" if in_force else _evident_basis((current / rates)[compared], scale[compared])
    if basis == "annual":
        scale = np.ones(len(scale))
    off_balance = float(current[compared].sum() / (rates * scale)[compared].sum())
    current, proposed = (np.where(compared, amount, np.nan) for amount in (current, off_balance * rates * scale))

    columns = {"current": current, "proposed": proposed, "change_pct": 100 * (proposed / current - 1)}
    policy_changes = pa.table({"policy_id": policies["policy_id"], **columns}).filter(compared)
    rows = np.flatnonzero(compared & policies["__holdout"].to_numpy())
    outcomes = {"actual": policies["__actual"].to_numpy(), "current": current / scale, "proposed": proposed / scale}
    lift = _double_lift(rows, policies["__weight"].to_numpy()[rows], outcomes, holders)
    return Review(off_balance, basis, Amounts(current, proposed), policy_changes, lift)


def _evident_basis(against_tariff: np.ndarray, exposure: np.ndarray) -> Basis:
    """Over the tariff's rate, an earned premium goes with the exposure, and an annual one does not.

    Take whichever leaves the less scatter in the log. Where exposures are all alike, it makes no difference.
    """
    annual, earned = np.log(against_tariff).var(), np.log(against_tariff / exposure).var()
    if annual >= earned or np.ptp(exposure) == 0:
        return "earned"
    log.warning(
        "The premiums in force do not fall with the exposure, so they are compared with a whole year's price. "
        'Set [tariff] current_basis to "annual" to confirm that, or else to "earned"'
    )
    return "annual"


def _change(current: np.ndarray, proposed: np.ndarray) -> np.ndarray:
    return np.round(100 * (proposed / current - 1), DECIMALS)


def _double_lift(
    rows: np.ndarray, weight: np.ndarray, rates: dict[str, np.ndarray], holders: Policyholders
) -> pa.Table:
    """Tenths of the weight of `rows`, by proposed over current. Equal changes share a tenth."""
    place = np.unique(_change(rates["current"][rows], rates["proposed"][rows]), return_inverse=True)[1]
    at_place = np.bincount(place, weight)
    decile = np.minimum(10 * (at_place.cumsum() - at_place / 2) / weight.sum(), 9).astype(np.intp)[place]
    count, total = np.bincount(decile, minlength=10), np.bincount(decile, weight, 10)
    filled = np.flatnonzero(count)
    columns = {"decile": filled + 1, "n_policies": count[filled], "weight": total[filled]}
    for name, rate in rates.items():
        sums = np.bincount(decile, weight * rate[rows], 10)[filled]
        relative = sums / total[filled] * total.sum() / (sums.sum() or np.nan)
        columns[name] = pa.array(relative, from_pandas=True)
    return pa.table(columns | {"suppressed": holders.too_few(decile, count, rows)[filled]})


def dislocation(amounts: Amounts | None, policies: pa.Table, groups: Groups, min_level_policies: int) -> pa.Table:
    """Each peer group's policies by band of change."""
    if amounts is None:
        return pa.table({})
    band = np.searchsorted(EDGES, _change(amounts.current, amounts.proposed))
    holders, keys, records = Policyholders(policies["__unit"].to_numpy(), min_level_policies), groups.keys, []
    for number, members in groups.members().items():
        rows = members[~np.isnan(amounts.current[members])]
        cells = band[rows]
        count, current, proposed = (
            np.bincount(cells, x) for x in (None, amounts.current[rows], amounts.proposed[rows])
        )
        suppressed = holders.too_few(cells, count, rows)
        records += [
            {
                "peer_group": keys[number],
                "band": BANDS[at],
                "band_order": at + 1,
                "band_low": [None, *EDGES][at],
                "band_high": [*EDGES, None][at],
                "n_policies": count[at],
                "current": current[at],
                "proposed": proposed[at],
                "suppressed": suppressed[at],
            }
            for at in np.flatnonzero(count).tolist()
        ]
    return pa.Table.from_pylist(records)
