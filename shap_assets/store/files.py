"""Write so that a crash leaves either the old thing or the new, and never over a user's file."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from shap_assets.errors import UserError
from shap_assets.fingerprints import digest

PARTIAL = ".partial-"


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


def _seal(body: bytes) -> bytes:
    return b"<!-- shap-assets %s -->" % hashlib.sha256(body.replace(b"\r\n", b"\n")).hexdigest().encode()


def sealed(page: bytes) -> bytes:
    """End a page with a hash of itself, by which it is known as ours and unchanged wherever it is copied to."""
    return page + _seal(page) + b"\n"


def _is_sealed(content: bytes) -> bool:
    content, length = content.rstrip(), len(_seal(b""))
    return content[-length:] == _seal(content[:-length])


def write_output(state: Path, path: Path, content: bytes) -> None:
    """Write a report or export. A file is replaced only if we wrote it and nobody has changed it."""
    ledger = state / "written"
    if path.exists():
        old = path.read_bytes() if path.is_file() else None
        if old is None or not (old == content or _is_sealed(old) or (ledger / digest(path)).exists()):
            raise UserError(f"{path} exists and is not as shap-assets wrote it: move it, or choose another with --out")
    with suppress(OSError):  # the project's folder may be read-only
        ledger.mkdir(parents=True, exist_ok=True)
        (ledger / hashlib.sha256(content).hexdigest()).touch()
    with atomic(path) as partial:
        partial.write_bytes(content)
