"""The steps that concern the whole book: the model, its SHAP values, its refits and the tariff."""

import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shap_assets import sql
from shap_assets.model import adopting, refits, sources
from shap_assets.model.features import Feature
from shap_assets.model.metrics import Scored
from shap_assets.model.pricing import PricingModel
from shap_assets.model.sample import Sample
from shap_assets.model.targets import FAMILIES, Family
from shap_assets.model.training import Recipe
from shap_assets.pipeline.compute import run_all
from shap_assets.pipeline.portfolio import OUTCOME_COLUMNS, Portfolio
from shap_assets.store.files import atomic
from shap_assets.store.work import Entry
from shap_assets.tariff.fitting import fit_tariff
from shap_assets.tariff.rating import policy_levels_sql, rate_book

TARIFF_ROWS = 200_000
BATCH_ROWS = 2**18
SHARD_VALUES = 20_000_000  # rows times features


def explain_shard(model_folder: Path, policies: Path, folder: Path, rows: range) -> dict[str, float]:
    """Explain a range of policies into one Parquet file. Runs here or on a worker."""
    model = PricingModel.load(model_folder)
    names = [*OUTCOME_COLUMNS, *(feature.name for feature in model.features)]
    with sql.connect() as db:
        query = f"SELECT {', '.join(map(sql.ident, names))} FROM {sql.parquet(policies)}"
        table = db.sql(f"{query} WHERE __row >= {rows.start} AND __row < {rows.stop}").to_arrow_table()
        shap, baseline, log_predicted = model.explain(table)
        for feature, values in zip(model.features, np.ascontiguousarray(shap.T), strict=True):
            table = table.append_column(feature.shap, pa.array(values))
        db.register("shard", table.append_column("__log_predicted", pa.array(log_predicted)))
        with atomic(folder / f"rows-{rows.start:012}.parquet") as file:
            sql.save(db, "FROM shard", file)
    gap = np.abs(baseline + shap.sum(axis=1, dtype=np.float64) - log_predicted)
    return {"baseline": baseline, "gap": float(np.nan_to_num(gap, nan=np.inf).max())}


class Modelling(Portfolio):
    @property
    def family(self) -> Family:
        return FAMILIES[self.project.target.kind]

    def _training_sample(self, features: list[Feature]) -> Sample:
        return sources.training_sample(pq.read_table(self.policy_file), features)

    @cached_property
    def fitted(self) -> Entry:
        project, facts = self.project, self.policies.facts

        def make(folder: Path) -> dict[str, Any]:
            given = pq.read_table(self.policy_file), project.target.kind, project.features.kinds, project.model
            if self.model_content is not None:
                model = adopting.adopt(self.model_content, *given)
            else:
                with self.timed("Trained the model"):
                    model = sources.train(*given)
            model.save(folder)
            return {}

        data = (facts["book"], self.model_content) if project.model.path else facts["training"]
        return self.work.entry("model", (data, project.target.kind, project.features.kinds, project.model), make)

    @cached_property
    def model(self) -> PricingModel:
        return PricingModel.load(self.fitted.folder)

    @cached_property
    def explained(self) -> Entry:
        """Every policy's SHAP values, once, however many groups it is in."""
        n, compute, fitted = self.policies.facts["n_policies"], self.project.compute, self.fitted

        def make(folder: Path) -> dict[str, Any]:
            count = -(-n // min(compute.shard_rows, SHARD_VALUES // len(self.model.features)))
            shards = [range(n * at // count, n * (at + 1) // count) for at in range(count)]
            with self.timed(f"Explained {n:,} policies"):
                task = partial(explain_shard, fitted.folder, self.policy_file, folder)
                results = run_all(compute.scheduler, task, shards)
            return {"baseline": results[0]["baseline"], "gap": max(result["gap"] for result in results)}

        return self.work.entry("shap", (fitted.key, self.policies.facts["book"]), make)

    @property
    def book(self) -> str:
        """SQL for the explained policies, in order."""
        return sql.parquet(*sorted(self.explained.folder.glob("rows-*.parquet")))

    def fetch(self, rows: np.ndarray) -> pa.Table:
        """The features of the policies with these ascending row numbers."""
        parts, start = [], 0
        with pq.ParquetFile(self.policy_file) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=list(self.project.features.kinds)):
                low, high = np.searchsorted(rows, [start, start + len(batch)])
                parts.append(batch.take(rows[low:high] - start))
                start += len(batch)
        return pa.Table.from_batches(parts).combine_chunks()

    def scored(self) -> tuple[Scored, np.ndarray]:
        """The whole book's outcomes and predictions, and which rows are the holdout."""
        with self.connect() as db:
            table = db.sql(f"SELECT __actual, __weight, __log_predicted, __holdout FROM {self.book}").to_arrow_table()
        actual, weight, log_predicted, holdout = (column.to_numpy() for column in table.columns)
        constant = self.family.constant(actual[~holdout], weight[~holdout])
        return Scored(self.family, actual, weight, log_predicted, constant), holdout

    @cached_property
    def refitted(self) -> Entry:
        count, fitted = 0 if self.project.model.path else self.project.relativities.refits, self.fitted

        def make(folder: Path) -> dict[str, Any]:
            if count:
                sample = self._training_sample(self.model.features)
                with self.timed(f"Refitted it {count} times, for intervals"):
                    task = refits.refitter(Recipe(**self.model.params), self.family, sample, self.project.monotone)
                    samples = refits.reweighted(sample, count)
                    contents = run_all(self.project.compute.scheduler, task, samples, threads=os.cpu_count() or 1)
                for number, content in enumerate(contents):
                    (folder / f"{number}.ubj").write_bytes(content)
            return {"count": count, "scatter_ratio": refits.scatter_ratio(self.policies.facts["n_training"] or 1)}

        return self.work.entry("refits", (fitted.key, count), make)

    def explain_refits(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        X = self.model.inputs(self.fetch(rows))
        for number in range(self.refitted.facts["count"]):
            content = (self.refitted.folder / f"{number}.ubj").read_bytes()
            yield PricingModel("xgboost", content, {}, self.model.features).explainer.values(X)[0][..., 0]

    @cached_property
    def tariff(self) -> Entry:
        project, explained = self.project, self.explained

        def make(folder: Path) -> dict[str, Any]:
            share = min(TARIFF_ROWS, SHARD_VALUES // 4 // len(self.model.features)) / self.policies.facts["n_training"]
            with self.timed("Fitted the tariff"), self.connect() as db:
                rows = db.sql(f"FROM {self.book} WHERE NOT __holdout AND hash(__row + 1) / 2 ** 64 < {share}")
                factors = fit_tariff(project, self.model.features, self.levels, rows.to_arrow_table())
                table, summary = rate_book(factors, self.column, *self.scored())
            pq.write_table(table, folder / "tariff.parquet")
            return {"summary": summary, "policy_levels": policy_levels_sql(factors)}

        return self.work.entry("tariff", (explained.key, project.tariff, project.relativities.bands), make)
