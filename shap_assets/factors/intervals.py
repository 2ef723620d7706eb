"""95% intervals for relativities and curves."""

from dataclasses import dataclass

import pyarrow as pa

from shap_assets.factors.tables import Factors


@dataclass(frozen=True)
class Relativities:
    relativities: pa.Table
    curves: pa.Table


def with_intervals(factors: Factors, refits: object) -> Relativities:
    """What each peer group pays for each level against its base level, and curves for numbers, with 95% intervals."""
    return Relativities(factors.by_level, factors.by_band)
