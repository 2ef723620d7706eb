"""The version of the code behind a step: its module, all that it imports, and the libraries that those use."""

import re
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from shap_assets.fingerprints import fingerprint

ROOT = Path(__file__).parents[2]
PACKAGE = "shap_assets"
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_TEMPLATES = (".sql", ".toml", ".html", ".css", ".js")
_DISTRIBUTIONS = {"dateutil": "python-dateutil"}  # where the import has another name


@cache
def library_version(name: str) -> str | None:
    try:
        return version(_DISTRIBUTIONS.get(name, name))
    except PackageNotFoundError:
        return None


def _file(module: str) -> Path | None:
    path = ROOT.joinpath(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


@cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    """Hash a module with the templates in its folder, if it uses any, and name what it imports."""
    file = _file(module)
    if file is None:  # a name imported from a module, not a module
        return "", frozenset()
    source = file.read_text("utf-8")
    imported = set()
    for parent, names, plain in _IMPORT.findall(source):
        imported.add(parent or plain)
        imported.update(f"{parent}.{name}" for name in re.findall(r"\w+", names) if parent.startswith(PACKAGE))
    templates = []
    if re.search(r'\.(sql|toml|html)"', source) and file.parent != ROOT / PACKAGE:
        templates = sorted(path for path in file.parent.rglob("*") if path.suffix in _TEMPLATES)
    return fingerprint(source, [path.read_bytes() for path in templates]), frozenset(imported - {PACKAGE})


@cache
def code_version(module: str) -> str:
    """Follow the imports in the source, without running any, so that this is quick."""
    hashes: dict[str, str | None] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        library = name.partition(".")[0]
        if library != PACKAGE:
            hashes[library] = None if library in sys.stdlib_module_names else library_version(library)
        elif name not in hashes:
            hashes[name], imported = _read(name)
            waiting += imported
    return fingerprint(sorted(hashes.items()))[:12]
