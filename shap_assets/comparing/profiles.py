"""A feature's values on each of two sides, in a few words: "FL", "Frame (45%)" or "mean 84.2"."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.model.features import Feature
from shap_assets.reading.values import MISSING_LEVEL, value_text

MEAN_DIGITS = 4


def profiles(feature: Feature, ours: pa.Table, theirs: pa.Table) -> tuple[str, str]:
    """Describe both sides, by their __weight."""
    if feature.kind == "numeric":
        return _of_numbers(ours, feature.name), _of_numbers(theirs, feature.name)
    a, b = _shares(ours, feature.name), _shares(theirs, feature.name)
    if feature.kind == "boolean":
        level = "true"
    elif len(a) == 1 or len(b) == 1:
        (level,) = a if len(a) == 1 else b
    else:  # the level that tells them apart best
        level = max(sorted(a.keys() | b.keys()), key=lambda own: abs(a.get(own, 0) - b.get(own, 0)))
    return _of_level(a, level), _of_level(b, level)


def _of_numbers(side: pa.Table, name: str) -> str:
    x, weight = side[name].cast(pa.float64()), side["__weight"]
    if x.null_count == len(x):
        return MISSING_LEVEL
    if not x.null_count and pc.all(pc.equal(x, x[0])).as_py():
        return value_text(x[0].as_py())
    mean = pc.sum(pc.multiply(x, weight)).as_py() / pc.sum(weight.filter(x.is_valid())).as_py()
    rounded = float(f"{mean:.{MEAN_DIGITS}g}")
    return f"mean {rounded:,.0f}" if abs(rounded) >= 10**MEAN_DIGITS else f"mean {value_text(rounded)}"


def _shares(side: pa.Table, name: str) -> dict[str, float]:
    levels = pc.dictionary_encode(side[name], null_encoding="encode").combine_chunks()
    weights = np.bincount(levels.indices, side["__weight"].to_numpy())
    return dict(zip(map(value_text, levels.dictionary.to_pylist()), (weights / weights.sum()).tolist(), strict=True))


def _of_level(shares: dict[str, float], level: str) -> str:
    return next(iter(shares)) if len(shares) == 1 else f"{level} ({shares.get(level, 0):.0%})"
