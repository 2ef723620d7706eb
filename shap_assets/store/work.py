"""The work folder: each result is kept under a fingerprint of its inputs, so none is made twice."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from shap_assets.store.files import atomic, partial_name, remove, sweep

LIBRARIES = ("shap-assets", "xgboost", "shap", "duckdb", "dagster", "numba", "numpy", "pandas", "pyarrow")
_ENTRY = re.compile(r"([a-z]+)-[0-9a-f]{24}")


def fingerprint(*inputs: Any) -> str:
    def plain(value: Any) -> Any:
        return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value.model_dump()

    return plain(json.dumps(inputs, default=plain).encode())[:24]


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@cache
def code_fingerprint() -> str:
    """Changes with our source and the libraries' versions, so that a mended fault leaves no stale result."""
    package = Path(__file__).parents[1]
    sources = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".sql", ".toml"))
    return fingerprint(versions(), [path.read_bytes() for path in sources])


@dataclass(frozen=True)
class Entry:
    folder: Path
    facts: dict[str, Any]

    @property
    def key(self) -> str:
        return self.folder.name


class Work:
    """Use only while holding the project's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def entry(self, stage: str, inputs: Any, make: Callable[[Path], dict[str, Any]] = lambda _: {}) -> Entry:
        """Return a stage's result, having `make` fill a folder and state its facts if there is none."""
        folder = self.folder / f"{stage}-{fingerprint(code_fingerprint(), inputs)}"
        if not folder.exists():
            with atomic(folder) as partial:
                partial.mkdir()
                (partial / "facts.json").write_text(json.dumps(make(partial)), "utf-8")
        folder.touch()
        return Entry(folder, json.loads((folder / "facts.json").read_bytes()))

    def prune(self, keep: int) -> None:
        """Keep the most recently used results of each stage."""
        stages = defaultdict(list)
        for folder in self.folder.iterdir():
            if named := _ENTRY.fullmatch(folder.name):
                stages[named[1]].append(folder)
                sweep(folder)
        for folders in stages.values():
            for folder in sorted(folders, key=lambda path: -path.stat().st_mtime_ns)[keep:]:
                remove(folder.rename(partial_name(folder)))  # never leave half an entry
