"""Hashes by which a change is noticed: of values, files and Arrow columns."""

import hashlib
import json
from pathlib import Path
from typing import Any


def fingerprint(*values: Any) -> str:
    """Hash plain values, bytes, paths and settings. Rollback holds store the result, so it must not change."""

    def plain(value: Any) -> Any:
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        return str(value) if isinstance(value, Path) else value.model_dump()

    return plain(json.dumps(values, default=plain).encode())[:24]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
