"""One run at a time for each project. The system frees the lock when its holder dies."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from shap_assets.errors import UserError
from shap_assets.settings.location import Location, locate
from shap_assets.store.files import atomic, sweep

log = logging.getLogger(__name__)


class Busy(Exception):
    """Another run holds the project."""


@contextmanager
def exclusive(project: Location, wait: bool = True) -> Iterator[None]:
    """Hold the project. If another run has it, wait for it, or raise Busy."""
    project.state.mkdir(parents=True, exist_ok=True)
    lock = FileLock(project.state / "lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise Busy from None
        log.info("Waiting for another run of %s to finish", project.name)
        lock.acquire()
    try:
        _claim(project)
        for part in (".", "work", "releases", "history"):
            sweep(project.state / part)
        yield
    finally:
        lock.release()


def check_owner(project: Location) -> None:
    """Two project files of one name in one folder would share a database and a history."""
    record = project.state / "owner"
    if not record.exists() or (owner := project.folder / record.read_text("utf-8")) == project.file:
        return
    try:
        taken = locate(owner).name == project.name
    except UserError:
        taken = owner.exists()
    if taken:
        raise UserError(f"{owner.name} already uses the name {project.name!r}: give {project.file.name} another name")


def _claim(project: Location) -> None:
    check_owner(project)
    if not (ignore := project.state / ".gitignore").exists():
        ignore.write_text("*\n")  # the folder holds every policy
    with atomic(project.state / "owner") as partial:
        partial.write_text(project.file.name, "utf-8")
