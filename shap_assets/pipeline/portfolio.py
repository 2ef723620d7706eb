"""The steps that need no model: policies and peer groups. They are quick to import and to run."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.factors.levels import Levels, base_level, level_table, relativity_levels
from shap_assets.portfolio import columns
from shap_assets.portfolio.cleaning import clean
from shap_assets.portfolio.peer_groups import PeerGroup, find_groups
from shap_assets.reading.files import source_files
from shap_assets.settings.project import Project
from shap_assets.store.files import digest, partial_name
from shap_assets.store.releases import Releases
from shap_assets.store.work import Entry, Work, code_fingerprint, fingerprint

MAX_CATEGORIES = 10_000
OUTCOME_COLUMNS = ["__row", "__period", "__actual", "__weight", "__scale", "__claims", "__unit", "__holdout"]


def source_stamp(project: Project) -> list[tuple[str, int, int]]:
    """Changes whenever a source file does, and costs no reading."""
    files = source_files(project.folder, project.data.path or "")
    files += [wal for file in files if (wal := file.with_name(file.name + ".wal")).exists()]  # DuckDB's latest writes
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class Portfolio:
    """One consistent view of a project's inputs. Use only while holding the project's lock."""

    def __init__(self, project: Project, say: Callable[[str], None] = lambda _: None) -> None:
        self.project, self.say = project, say
        self.work = Work(project.state / "work")

    @contextmanager
    def timed(self, doing: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.say(f"{doing} ({time.perf_counter() - start:.1f} s)")

    def connect(self) -> sql.Connection:
        return sql.connect(spill=partial_name(self.work.folder / "spill"))

    @cached_property
    def _stamp(self) -> list[tuple[str, int, int]]:
        return source_stamp(self.project)

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint([(Path(file).name, digest(Path(file))) for file, _, _ in self._stamp])

    @cached_property
    def model_content(self) -> bytes | None:
        """The file of an existing model, if the project names one."""
        if self.project.model.path is None:
            return None
        if not (path := self.project.resolve(self.project.model.path)).is_file():
            raise UserError(f"[model] path: there is no file at {path}")
        return path.read_bytes()

    @cached_property
    def _today(self) -> str | None:
        """SQL that asks for the date gives other results tomorrow."""
        text = " ".join(columns.user_expressions(self.project.column_plan).values())
        return str(date.today()) if re.search(r"(?i)current_(date|time)|\b(today|now|age)\s*\(", text) else None

    @cached_property
    def inputs_fingerprint(self) -> str:
        """Changes with anything of the user's that bears on the published tables."""
        settings = self.project.model_dump(
            exclude={"schedule", "timezone", "storage", "compute", "mlflow"}, exclude_defaults=True
        )
        return fingerprint(self.data_fingerprint, settings, self.model_content, self._today)

    def nothing_to_publish(self) -> str | None:
        """Say why the live release should stay, if it should."""
        releases = Releases(self.project)
        if (live := releases.settle()) is None:
            return None
        if releases.held(self.inputs_fingerprint):
            return f"Holding {live['release_id']} until the inputs change, or `shap-assets rollback --lift`"
        if (live["inputs_fingerprint"], live["code_fingerprint"]) == (self.inputs_fingerprint, code_fingerprint()):
            return f"Nothing has changed since release {live['release_id']}"
        return None

    @cached_property
    def policies(self) -> Entry:
        project = self.project

        def make(folder: Path) -> dict[str, Any]:
            try:
                with self.timed(f"Read {project.data.path}"):
                    cleaned = clean(project.column_plan)
                    pq.write_table(cleaned.rows, folder / "policies.parquet")
                    pq.write_table(cleaned.excluded_policies, folder / "excluded.parquet")
                    excluded = dict(Counter(cleaned.excluded_policies["reason"].to_pylist()))
            finally:  # a half-written file also explains any error in reading it
                if source_stamp(project) != self._stamp:
                    raise UserError(
                        f"{project.data.path} changed while it was being read: refresh again once it is saved"
                    )
            return {"excluded": excluded, **self._describe(folder / "policies.parquet")}

        settings = project.column_plan.model_dump(mode="json")
        return self.work.entry("policies", (self.data_fingerprint, settings, self._today), make)

    def _describe(self, file: Path) -> dict[str, Any]:
        """Fingerprint what the model reads, so that a change to any other column costs no training."""
        hashed = ", ".join(map(sql.ident, self.project.features.kinds))
        with self.connect() as db:
            (facts,) = sql.records(
                db,
                f"""SELECT count(*) AS n_policies, count(*) FILTER (NOT __holdout) AS n_training,
                    sum(hash(own, __row)) FILTER (NOT __holdout) AS training,
                    sum(hash(own, {", ".join(OUTCOME_COLUMNS)})) AS book
                FROM (SELECT hash(hash({hashed}, __actual, __weight, __unit)) AS own, {", ".join(OUTCOME_COLUMNS)}
                    FROM {sql.parquet(file)})""",
            )
        return facts

    @property
    def policy_file(self) -> Path:
        return self.policies.folder / "policies.parquet"

    def column(self, name: str) -> pa.ChunkedArray:
        with pq.ParquetFile(self.policy_file) as file:
            return file.read([name]).column(0)

    @cached_property
    def membership(self) -> Entry:
        def make(folder: Path) -> dict[str, Any]:
            with self.connect() as db:
                db.execute(f"CREATE VIEW policies AS FROM {sql.parquet(self.policy_file)}")
                return {"groups": list(map(asdict, find_groups(db, self.project, folder / "members.parquet")))}

        return self.work.entry("groups", (self.policies.key, self.project.peer_groups), make)

    @cached_property
    def groups(self) -> dict[str, PeerGroup]:
        groups = {group["key"]: PeerGroup(**group) for group in self.membership.facts["groups"]}
        if reason := groups["all"].reason:
            raise UserError(f"the whole book has only {reason}: add data, or lower [peer_groups] min_policies")
        return groups

    @cached_property
    def banding(self) -> Entry:
        """The levels of `all`, and its base levels, which serve every group."""
        settings = self.project.relativities

        def make(folder: Path) -> dict[str, Any]:
            levels, bases, weight = [], [], self.column("__weight").to_numpy()
            for name in self.project.features.kinds:
                own = relativity_levels(name, column := self.column(name), settings)
                if (count := len(own.labels) - 1) > MAX_CATEGORIES:
                    raise UserError(
                        f"[features] {name!r} has {count:,} categories and the limit is {MAX_CATEGORIES:,}: "
                        "group them with an expression, or leave it out"
                    )
                levels.append(own)
                bases.append(base_level(own, column, weight, settings.base.get(name)))
            pq.write_table(level_table(levels, bases), folder / "levels.parquet")
            return {"levels": list(map(asdict, levels))}

        inputs = (self.policies.facts["book"], self.project.features.kinds, settings.model_dump(exclude={"refits"}))
        return self.work.entry("levels", inputs, make)

    @cached_property
    def levels(self) -> dict[str, Levels]:
        return {own["feature"]: Levels(**own) for own in self.banding.facts["levels"]}
