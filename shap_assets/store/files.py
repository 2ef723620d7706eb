"""Write so that a crash leaves either the old thing or the new, and never over a user's file."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from shap_assets.errors import UserError

PARTIAL = ".partial-"


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    if path.is_symlink():
        return
    for child in path.iterdir() if path.is_dir() else ():
        _flush(child)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def partial_name(path: Path) -> Path:
    return path.with_name(PARTIAL + uuid4().hex)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file, folder or link, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        remove(partial)


def sweep(folder: Path) -> None:
    """Remove what killed runs left half written."""
    for path in folder.glob(PARTIAL + "?" * 32):
        remove(path)


def write_output(state: Path, path: Path, content: bytes) -> None:
    """Write a report or export. A file is replaced only if we wrote it and nobody has changed it."""
    ledger = state / "written"
    if path.exists() and not (path.is_file() and (ledger / digest(path)).exists()):
        raise UserError(f"{path} exists and is not as shap-assets wrote it: move it, or choose another with --out")
    ledger.mkdir(parents=True, exist_ok=True)
    (ledger / hashlib.sha256(content).hexdigest()).touch()
    with atomic(path) as partial:
        partial.write_bytes(content)
