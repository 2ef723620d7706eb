"""Releases: whole read-only databases, of which a symbolic link names the live one."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import Any

import duckdb

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.settings.project import Project
from shap_assets.store.files import atomic, sweep
from shap_assets.store.history import History, check_format
from shap_assets.store.lock import check_owner

_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")


def new_release() -> tuple[str, datetime]:
    now = datetime.now(UTC).replace(tzinfo=None)
    return f"{now:%Y%m%d-%H%M%S}-{token_hex(2)}", now


@contextmanager
def writing(db: sql.Connection, file: Path) -> Iterator[None]:
    """Make `file` the current database, in a format that DuckDB 1.x opens, and seal it afterwards."""
    db.execute(f"ATTACH {sql.literal(file)} AS __release (STORAGE_VERSION 'v1.0.0'); USE __release")
    yield
    db.execute("CHECKPOINT; USE memory; DETACH __release")
    file.chmod(0o444)


class Releases:
    """Whatever changes them must hold the project's lock."""

    def __init__(self, project: Project) -> None:
        self.project, self.link = project, project.database_path
        self.folder = project.state / "releases"
        self.history = History(project.state / "history")
        self._hold = project.state / "hold.json"

    def file(self, release_id: str) -> Path:
        """Every release has the same file name, which keeps the catalog's name the same."""
        return self.folder / release_id / self.link.name

    def live(self) -> str | None:
        """The live release's id. Refuses a database path that something else occupies."""
        target = self.link.resolve()
        if self.link.is_symlink() and target.parent.parent == self.folder.resolve():
            return target.parent.name if target.exists() else None
        if self.link.is_symlink():
            raise UserError(
                f"{self.link} points at another project's database: set another database in {self.project.file.name}"
            )
        if self.link.exists():
            raise UserError(
                f"{self.link} is a file that shap-assets did not put there: move it, or set another database "
                f"in {self.project.file.name}"
            )
        return None

    @contextmanager
    def open(self) -> Iterator[sql.Connection]:
        """Connect to the live release, read-only."""
        check_owner(self.project)
        if (live := self.live()) is None:
            raise UserError(f"{self.project.name} has no published database yet: run `shap-assets refresh`")
        with duckdb.connect(self.file(live), read_only=True, config=sql.OFFLINE) as db:
            check_format(sql.scalar(db, "SELECT format_version FROM release"), self.link)
            yield db

    def settle(self) -> dict[str, Any] | None:
        """Finish what a killed run left undone, and return the live release's row."""
        if (wal := self.link.with_name(self.link.name + ".wal")).exists():
            raise UserError(
                f"{wal} was left by a program that opened the database for writing, and would be replayed onto "
                "the next release: close that program and move the file away"
            )
        self.history.releases()  # refuses a newer format
        if self.live() is None:
            return None
        with self.open() as db:
            (release,) = sql.records(db, "FROM release")
            self.history.record(db, release["release_id"])
        return release

    def make_live(self, release_id: str) -> None:
        self.live()
        with atomic(self.link) as partial:
            partial.symlink_to(os.path.relpath(self.file(release_id), self.link.parent.resolve()))
        self.settle()

    def held(self, inputs: str) -> bool:
        """Whether a rollback stands against a refresh from these inputs."""
        if not self._hold.exists():
            return False
        hold = json.loads(self._hold.read_bytes())
        return hold["release_id"] == self.live() and inputs in hold["inputs"]

    def lift(self) -> bool:
        was_held = self._hold.exists()
        self._hold.unlink(missing_ok=True)
        return was_held

    def rollback(self, release_id: str | None, inputs: str | None) -> str:
        """Put a release back, by default the one before the live one, and hold it against `inputs`."""
        self.settle()
        releases, live = self.history.releases(), self.live()
        ids = [release["release_id"] for release in releases]
        kept = [candidate for candidate in ids if self.file(candidate).exists()]
        if release_id is None:
            if not (
                earlier := [candidate for candidate in ids[: ids.index(live) if live else None] if candidate in kept]
            ):
                raise UserError("there is no earlier release to go back to: see `shap-assets releases`")
            release_id = earlier[-1]
        if release_id not in kept:
            cause = "has been pruned" if release_id in ids else "does not exist"
            raise UserError(f"release {release_id} {cause}: choose one of {', '.join(kept)}")

        with atomic(self.file(release_id)) as partial, sql.connect() as db:  # later releases stay in its history
            shutil.copyfile(self.file(release_id), partial)
            with writing(db, partial):
                self.history.load(db)
        with atomic(self._hold) as partial:
            partial.write_text(
                json.dumps({"release_id": release_id, "inputs": [inputs, releases[-1]["inputs_fingerprint"]]})
            )
        self.make_live(release_id)
        return release_id

    def prune(self) -> None:
        """Delete the files of all but the live and the newest releases, and of any that never went live."""
        published = [release["release_id"] for release in self.history.releases()]
        spared = {self.live(), *published[-self.project.storage.keep_releases :]}
        for folder in self.folder.glob("*"):
            if _ID.fullmatch(folder.name):
                sweep(folder)
                if folder.name not in spared:
                    self.file(folder.name).unlink(missing_ok=True)
                    with suppress(OSError):  # it stays if it holds anything else
                        folder.rmdir()
