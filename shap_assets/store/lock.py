"""One run at a time for each project. The system frees the lock when its holder dies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from shap_assets.errors import UserError
from shap_assets.settings.loading import load_project
from shap_assets.settings.project import Project
from shap_assets.store.files import atomic, sweep


class Busy(Exception):
    """Another run holds the project."""


@contextmanager
def exclusive(project: Project, on_wait: Callable[[str], None] | None) -> Iterator[None]:
    """Hold the project. If another run has it, say so and wait; or, with no `on_wait`, raise Busy."""
    project.state.mkdir(parents=True, exist_ok=True)
    lock = FileLock(project.state / "lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if on_wait is None:
            raise Busy from None
        on_wait(f"Waiting for another run of {project.name} to finish")
        lock.acquire()
    try:
        _claim(project)
        for part in (".", "work", "releases", "history"):
            sweep(project.state / part)
        yield
    finally:
        lock.release()


def check_owner(project: Project) -> None:
    """Two project files of one name in one folder would share a database and a history."""
    record = project.state / "owner"
    if not record.exists() or (owner := project.folder / record.read_text("utf-8")) == project.file:
        return
    try:
        taken = load_project(owner).name == project.name
    except UserError:
        taken = owner.exists()
    if taken:
        raise UserError(f"{owner.name} already uses the name {project.name!r}: give {project.file.name} another name")


def _claim(project: Project) -> None:
    check_owner(project)
    if not (ignore := project.state / ".gitignore").exists():
        ignore.write_text("*\n")  # the folder holds every policy
    with atomic(project.state / "owner") as partial:
        partial.write_text(project.file.name, "utf-8")
