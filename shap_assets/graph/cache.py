"""The work folder: each step's result, kept under its key so that none is made twice."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from shap_assets.fingerprints import fingerprint
from shap_assets.graph import results
from shap_assets.store.files import atomic, partial_name, remove, sweep

FACTS = "facts.json"
_ENTRY = re.compile(r"(\w+)-[0-9a-f]{24}")


@dataclass(frozen=True)
class Entry:
    folder: Path
    description: Any  # as `results.write` gives it

    @cached_property
    def version(self) -> str:
        """The same for the same content, however it was come by."""
        return fingerprint(self.description)

    def field(self, name: str | None) -> Any:
        return self.description if name is None else self.description["fields"][name]


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.name != FACTS}


def _discard(folder: Path) -> None:
    remove(folder.rename(partial_name(folder)))  # never leave half an entry


class Cache:
    """Use only while holding the project's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, name: str, key: str) -> Entry | None:
        """Return a result that is there and whole."""
        folder = self.folder / f"{name}-{key}"
        try:
            facts = json.loads((folder / FACTS).read_bytes())
            if facts["sizes"].items() <= _sizes(folder).items():
                folder.touch()
                return Entry(folder, facts["result"])
        except FileNotFoundError, ValueError, KeyError, TypeError:
            pass
        return None

    def make(self, name: str, key: str, compute: Callable[[], Any]) -> Entry:
        folder = self.folder / f"{name}-{key}"
        with atomic(folder) as partial:
            partial.mkdir()
            description = results.write(compute(), partial)
            text = json.dumps({"result": description, "sizes": _sizes(partial)})
            (partial / FACTS).write_text(text, "utf-8")
            if folder.exists():
                _discard(folder)
        return Entry(folder, json.loads(text)["result"])

    def prune(self, keep: int, steps: set[str]) -> None:
        """Keep the most recently used results of each of these steps, and none of any other."""
        by_step = defaultdict(list)
        for folder in self.folder.iterdir():
            named = _ENTRY.fullmatch(folder.name)
            if named:
                by_step[named[1]].append(folder)
                sweep(folder)
        for name, folders in by_step.items():
            newest_first = sorted(folders, key=lambda path: -path.stat().st_mtime_ns)
            for folder in newest_first[keep if name in steps else 0 :]:
                _discard(folder)
