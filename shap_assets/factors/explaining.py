"""Every policy's SHAP values and effects, worked out once however many groups it is in."""

from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from shap_assets.compute import run_all
from shap_assets.model.pricing import PricingModel
from shap_assets.model.sources import parts

SHARD_VALUES = 20_000_000  # rows times features in hand at once


@dataclass(frozen=True)
class Explained:
    book: pa.Table  # __shap_<position>, __effect_<position> and, for risk premium, __frequency_<position>
    baseline: float


def explain_book(
    rows: pa.Table, model: PricingModel, reference: pa.Table, shard_rows: int, scheduler: str | None
) -> Explained:
    """The exact SHAP value and effect of every feature for each policy in the group, and the group's benchmarks."""
    n, frequency = len(rows), parts(model).get("frequency")
    count = -(-n // min(shard_rows, SHARD_VALUES // len(model.features)))
    # `take` copies, where a slice would carry the whole book to a worker.
    shards = (rows.take(np.arange(n * at // count, n * (at + 1) // count)) for at in range(count))
    explained = run_all(scheduler, partial(_explain_shard, model, frequency, reference), shards)
    first, baseline = next(explained)
    batches = chain([first], (batch for batch, _ in explained))
    return Explained(pa.RecordBatchReader.from_batches(first.schema, batches), baseline)


def _explain_shard(
    model: PricingModel, frequency: PricingModel | None, reference: pa.Table, rows: pa.Table
) -> tuple[pa.RecordBatch, float]:
    explained, effects = model.shap_and_effects(rows, reference)
    arrays = {"shap": explained.shap, "effect": effects}
    if frequency:
        arrays["frequency"] = frequency.effects(rows, reference)
    columns = {f"__{name}_{j}": values[:, j] for name, values in arrays.items() for j in range(values.shape[1])}
    return pa.record_batch(columns), explained.baseline
