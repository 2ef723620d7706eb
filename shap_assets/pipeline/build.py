"""The steps that give each peer group its tables, and the model its assessment."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shap_assets import sql
from shap_assets.factors.formulas import Formulas
from shap_assets.factors.interactions import interactions
from shap_assets.factors.intervals import log_half_widths, with_intervals
from shap_assets.pipeline.modelling import Modelling
from shap_assets.portfolio.peer_groups import PeerGroup
from shap_assets.store.files import atomic
from shap_assets.store.work import Entry

GROUP_TABLES = ("benchmarks", "importance", "interactions", "breakdowns", "relativities")
BATCH_MEMBERS = 12_000_000  # groups are taken together up to this many rows, which bounds memory
REFERENCE_ROWS = 200


class Build(Modelling):
    @cached_property
    def formulas(self) -> Formulas:
        return Formulas(self.project, self.model.features, self.levels)

    @cached_property
    def assessed(self) -> Entry:
        explained = self.explained

        def make(_: Path) -> dict[str, Any]:
            book, holdout = self.scored()
            splits = {name: book[rows] for name, rows in (("train", ~holdout), ("holdout", holdout)) if rows.any()}
            held = splits.get("holdout")
            with self.connect() as db:
                step = -(-len(holdout) // REFERENCE_ROWS)
                sample = db.sql(f"FROM {self.book} WHERE __row % {step} = 0").to_arrow_table()
            ours = np.array([sample[feature.shap] for feature in self.model.features]).T
            return {
                "metrics": {name: split.metrics() for name, split in splits.items()},
                "lift": held.lift() if held else [],
                "holdout": held
                and {"gain": held.gain, "error": held.gain_error, "constant": held.mean(held.constant_losses)},
                "balance": float(
                    np.exp(
                        book.family.constant(book.actual, book.weight)
                        - book.family.constant(np.exp(book.log_predicted), book.weight)
                    )
                ),
                "shap_difference": float(np.abs(ours - self.model.reference_shap(sample)).max()),
                "unseen": {
                    f.name: int(np.isnan(f.numbers(self.column(f.name).drop_null())).sum())
                    for f in self.model.features
                    if f.kind == "categorical"
                },
            }

        return self.work.entry("quality", explained.key, make)

    def group_folder(self, table: str) -> Path:
        inputs: list[Any] = [self.explained.key, self.project.peer_groups.min_level_policies]
        if table == "relativities":
            inputs += [self.banding.key, self.refitted.key]
        return self.work.entry(table, inputs).folder

    def group_tables(self, table: str, keys: Collection[str] | None = None) -> dict[str, pa.Table]:
        """Return a table for each of these groups, by default all, that is not suppressed.

        Results are kept under a fingerprint of a group's members, and only the missing are made.
        """
        folder = self.group_folder(table)
        groups = [g for g in self.groups.values() if g.reason is None and (keys is None or g.key in keys)]
        missing = {g.members: g for g in groups if not (folder / g.members).exists()}
        if missing:
            with self.timed(f"Made {table} for {len(missing):,} peer group{'s' * (len(missing) > 1)}"):
                for batch in _batches(list(missing.values())):
                    result = self._compute(table, batch).sort_by("__grp")
                    numbers = result["__grp"].to_numpy()
                    for group in batch:
                        low, high = np.searchsorted(numbers, [group.number, group.number + 1])
                        with atomic(folder / group.members) as file:
                            pq.write_table(result.slice(low, high - low).drop_columns("__grp"), file)
        return {group.key: pq.ParquetFile(folder / group.members).read(use_threads=False) for group in groups}

    def _compute(self, table: str, groups: list[PeerGroup]) -> pa.Table:
        with self.connect() as db:
            db.execute(
                f"""CREATE TABLE membership AS FROM {sql.parquet(self.membership.folder / "members.parquet")}
                WHERE grp IN ({", ".join(str(group.number) for group in groups)});
                CREATE VIEW __members AS SELECT m.grp AS __grp, b.*
                FROM membership m JOIN (SELECT *, exp(__log_predicted) AS __predicted FROM {self.book}) b USING (__row);
                CREATE TABLE __levels AS FROM {sql.parquet(self.banding.folder / "levels.parquet")}"""
            )
            if table == "interactions":
                return interactions(db, self.model, self.fetch)
            result = self.formulas.compute(db, table)
            if table != "relativities":
                return result
            half_widths = np.full(len(result), np.nan)
            if (refits := self.refitted.facts)["count"]:
                half_widths = log_half_widths(db, self.formulas, result, self.explain_refits, refits["scatter_ratio"])
            return with_intervals(result, half_widths)


def _batches(groups: list[PeerGroup]) -> list[list[PeerGroup]]:
    batches: list[list[PeerGroup]] = []
    total = BATCH_MEMBERS
    for group in groups:
        if (total := total + group.n_policies) > BATCH_MEMBERS:
            batches.append([])
            total = group.n_policies
        batches[-1].append(group)
    return batches
