"""Work out steps, each at most once, from one view of the inputs."""

import logging
import time
from pathlib import Path
from typing import Any

from shap_assets.fingerprints import fingerprint
from shap_assets.graph import results
from shap_assets.graph.cache import Cache, Entry
from shap_assets.graph.step import Part, Step, Unkeyed
from shap_assets.machine import serial_algebra

log = logging.getLogger(__name__)


class Run:
    """Use only while holding the project's lock."""

    def __init__(self, work: Path) -> None:
        self.cache = Cache(work)
        self.entries: dict[str, Entry] = {}  # of the steps reached so far

    def entry(self, step: Step) -> Entry:
        if step.name not in self.entries:
            given = {name: self._identity(argument) for name, argument in step.arguments.items()}
            key = fingerprint(step.code_version, step.function.__name__, given)
            found = None if step.volatile else self.cache.find(step.name, key)
            self.entries[step.name] = found or self._make(step, key)
        return self.entries[step.name]

    def result[Result](self, step: Step[Result]) -> Result:
        return self.value(step)

    def value(self, argument: Any) -> Any:
        """Load an argument. Nothing is kept in memory between steps, which bounds it."""
        if isinstance(argument, Step):
            argument = argument.part()
        if not isinstance(argument, Part):
            return argument.value if isinstance(argument, Unkeyed) else argument
        entry = self.entry(argument.step)
        value = results.read(entry.field(argument.field), entry.folder)
        if argument.names is None:
            return value
        present = set(value.column_names)
        return value.select([name for name in argument.names if name in present])

    def _identity(self, argument: Any) -> Any:
        """What stands for an argument in a key: for a result, its content."""
        if isinstance(argument, Step):
            return self.entry(argument).version
        if not isinstance(argument, Part):
            return None if isinstance(argument, Unkeyed) else argument
        node = self.entry(argument.step).field(argument.field)
        if argument.names is None:
            return node
        return node["rows"], [(name, node["columns"].get(name)) for name in argument.names]

    def _make(self, step: Step, key: str) -> Entry:
        start = time.perf_counter()
        arguments = {name: self.value(argument) for name, argument in step.arguments.items()}
        with serial_algebra():
            entry = self.cache.make(step.name, key, lambda: step.function(**arguments))
        seconds = time.perf_counter() - start
        log.log(logging.INFO if step.done else logging.DEBUG, "%s (%.1f s)", step.done or step.name, seconds)
        return entry
