"""Releases: whole read-only databases, of which a symbolic link names the live one."""

import filecmp
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.settings.location import STATE_FOLDER, Location
from shap_assets.sql import Row
from shap_assets.store.files import PARTIAL, atomic, sweep
from shap_assets.store.history import History
from shap_assets.store.lock import check_owner
from shap_assets.store.opening import Unreadable, open_release

log = logging.getLogger(__name__)
RELEASE_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")
_UNPUBLISHED = ".unpublished"  # marks a release's folder until it has gone live


def new_release() -> tuple[str, datetime]:
    now = datetime.now(UTC).replace(tzinfo=None)
    return f"{now:%Y%m%d-%H%M%S}-{token_hex(2)}", now


def _row(file: Path) -> Row | None:
    """A file's `release` row, if it has one that can be read."""
    with suppress(Unreadable), open_release(file, as_published=True) as db:
        return sql.records(db, "FROM release")[0]
    return None


def is_duckdb_file(file: Path) -> bool:
    if not file.is_file() or file.name.startswith(PARTIAL):
        return False
    with file.open("rb") as stream:
        return file.suffix == ".duckdb" or stream.read(12)[8:] == b"DUCK"


class Releases:
    """Whatever changes them must hold the project's lock. Reading them needs no lock, and writes nothing."""

    def __init__(self, project: Location) -> None:
        self.project, self.link = project, project.database_path
        self.folder = project.state / "releases"
        self.history = History(project.state / "history")
        self._hold = project.state / "hold.json"

    def file(self, release_id: str) -> Path | None:
        """A release's database, which has the name that the link had when it was published."""
        folder = self.folder / release_id
        if (folder / self.link.name).is_file():
            return folder / self.link.name
        return next(filter(is_duckdb_file, sorted(folder.glob("*"))), None)

    def kept(self) -> dict[str, Path]:
        """The file of each release that has been live and is not pruned."""
        folders = [folder for folder in sorted(self.folder.glob("*")) if RELEASE_ID.fullmatch(folder.name)]
        files = {folder.name: self.file(folder.name) for folder in folders if not (folder / _UNPUBLISHED).exists()}
        return {release_id: file for release_id, file in files.items() if file}

    def published(self) -> list[Row]:
        """The `release` row of each, oldest first: from the history, else from the release itself."""
        rows = {row["release_id"]: row for row in self.history.releases()}
        unrecorded = (_row(file) for release_id, file in self.kept().items() if release_id not in rows)
        return sorted([*rows.values(), *filter(None, unrecorded)], key=lambda row: row["created_at"])

    def _linked(self) -> str | None:
        """The id of the release that the link names, if the link is ours. It may have been moved away from it."""
        target = self.link.resolve()
        if not self.link.is_symlink() or not RELEASE_ID.fullmatch(target.parent.name):
            return None
        here = target.parents[1] == self.folder.resolve()
        left_behind = not target.exists() and target.parts[-5:-2] == (STATE_FOLDER, self.project.name, "releases")
        return target.parent.name if here or left_behind else None

    def _copied(self) -> str | None:
        """The id of the release that stands in the link's place, as it does in a project copied without links."""
        row = _row(self.link) if self.link.is_file() and not self.link.is_symlink() else None
        return row["release_id"] if row and row.get("project") == self.project.name else None

    def live(self) -> str | None:
        linked = self._linked()
        if linked:
            return linked if self.file(linked) else None
        copied = self._copied()
        if copied:
            return copied
        # There is no link, as after `database` is renamed, so the release that was made live last still is.
        last = self._read_hold().get("release_id") or next((r["release_id"] for r in self.published()[::-1]), None)
        return last if last in self.kept() else None

    def open(self) -> sql.Connection:
        """Connect to the live release, read-only."""
        check_owner(self.project)
        live = self.live()
        if live is None:
            raise UserError(f"{self.project.name} has no published database yet: run `shap-assets refresh`")
        return open_release(self.file(live) or self.link)

    def settle(self) -> Row | None:
        """Mend what a kill, a copy or a move left, and return the live release's row if it can be read."""
        wal = self.link.with_name(self.link.name + ".wal")
        if wal.exists():
            raise UserError(
                f"{wal} was left by a program that opened the database for writing, and would be replayed onto "
                "the next release: close that program and move the file away"
            )
        self.history.releases()  # refuses a newer format
        self._claim_link()
        live = self.live()
        if live is None:
            return None
        self._point_at(live)
        (self.folder / live / _UNPUBLISHED).unlink(missing_ok=True)
        try:
            with self.open() as db:
                self.history.record(db)
                return sql.records(db, "FROM release")[0]
        except Unreadable:
            log.warning("The live release, %s, is damaged", self.file(live))
            return None

    def _claim_link(self) -> None:
        """Refuse the database's path if something of the user's is there. Take in a copy of one of our releases."""
        if self._linked() or not os.path.lexists(self.link):
            return
        cure = f"set another database in {self.project.file.name}"
        if self.link.is_symlink():
            raise UserError(f"{self.link} points at another project's database: {cure}")
        copied = self._copied()
        kept = self.file(copied) if copied else None
        if not copied or not (filecmp.cmp(kept, self.link, shallow=False) if kept else self._holds_only_ours()):
            raise UserError(f"{self.link} is a file that shap-assets did not put there: move it, or {cure}")
        if not kept:
            with atomic(self.folder / copied / self.link.name) as partial:
                shutil.copyfile(self.link, partial)
                partial.chmod(0o444)

    def _holds_only_ours(self) -> bool:
        """Every table and view of a release has a comment, so one with none is the user's."""
        listed = "SELECT comment FROM duckdb_tables() UNION ALL SELECT comment FROM duckdb_views() WHERE NOT internal"
        with open_release(self.link, as_published=True) as db:
            return sql.scalar(db, f"SELECT count(*) = count(comment) FROM ({listed})")

    def _point_at(self, release_id: str) -> None:
        file = self.file(release_id)
        assert file is not None
        if not self.link.is_symlink() or self.link.resolve() != file.resolve():
            with atomic(self.link) as partial:
                partial.symlink_to(os.path.relpath(file, self.link.parent.resolve()))

    @contextmanager
    def adding(self, release_id: str) -> Iterator[Path]:
        """Yield the file to write a new release to. If all goes well, it is then made live."""
        with atomic(self.folder / release_id) as folder:
            folder.mkdir()
            (folder / _UNPUBLISHED).touch()
            yield folder / self.link.name
        self.make_live(release_id)
        self.lift()

    def make_live(self, release_id: str) -> None:
        self._claim_link()
        self._point_at(release_id)
        self.settle()

    def _read_hold(self) -> Row:
        try:
            return json.loads(self._hold.read_bytes()) if self._hold.exists() else {}
        except ValueError:
            raise UserError(f"{self._hold} is damaged: run `shap-assets rollback --lift`") from None

    def held(self, inputs: str) -> bool:
        """Whether a rollback stands against a refresh from these inputs."""
        hold = self._read_hold()
        return bool(hold) and hold["release_id"] == self.live() and inputs in hold["inputs"]

    def lift(self) -> bool:
        was_held = self._hold.exists()
        self._hold.unlink(missing_ok=True)
        return was_held

    def rollback(self, release_id: str | None, inputs: str | None) -> str:
        """Put a release back, by default the last whole one before the live one, and hold it against `inputs`."""
        from shap_assets.store.database import writing  # commands that only read are spared Arrow

        self.settle()
        releases, live, kept = self.published(), self.live(), self.kept()
        ids = [release["release_id"] for release in releases]
        whole = [candidate for candidate in ids if candidate in kept and _row(kept[candidate])]
        if release_id is None:
            earlier = [candidate for candidate in ids[: ids.index(live) if live in ids else None] if candidate in whole]
            if not earlier:
                raise UserError("there is no earlier release to go back to: see `shap-assets releases`")
            release_id = earlier[-1]
        if release_id not in whole:
            cause = "is damaged" if release_id in kept else "has been pruned" if release_id in ids else "does not exist"
            raise UserError(f"release {release_id} {cause}: choose one of {', '.join(whole)}")

        with atomic(kept[release_id]) as partial:  # later releases stay in its history
            shutil.copyfile(kept[release_id], partial)
            with writing(partial) as db:
                self.history.gather(db, kept.values())
        with atomic(self._hold) as partial:
            held_against = [inputs, releases[-1].get("inputs_fingerprint")]
            partial.write_text(json.dumps({"release_id": release_id, "inputs": held_against}))
        self.make_live(release_id)
        return release_id

    def prune(self, keep: int) -> None:
        """Delete the files of all but the live and the newest releases, and of any that never went live."""
        published = [release["release_id"] for release in self.published()]
        unwanted = set(published[:-keep]) - {self.live()}
        for folder in self.folder.glob("*"):
            if RELEASE_ID.fullmatch(folder.name):
                sweep(folder)
                if folder.name in unwanted or (folder / _UNPUBLISHED).exists():
                    for file in filter(None, [self.file(folder.name), folder / _UNPUBLISHED]):
                        file.unlink(missing_ok=True)
                    with suppress(OSError):  # it stays if it holds anything else
                        folder.rmdir()
