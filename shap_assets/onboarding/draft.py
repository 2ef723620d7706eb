"""Write the project file that `init` drafts."""

import json
import os
import re
from pathlib import Path
from typing import Any

from shap_assets.errors import UserError
from shap_assets.onboarding.guessing import Guess, guess_project
from shap_assets.reading.source import Source
from shap_assets.settings.data import Data
from shap_assets.settings.loading import parse_project, project_file

_SPELLING = ("encoding", "decimal", "date_order")  # these hold for a claims listing too
_ADDRESS = re.compile(r"\w\w:/|://|:[^/\\\s]*@|\b(password|pwd)\s*=", re.IGNORECASE)
_COMMENTS = {
    "rate_on_line": "premium / limit",
    "frequency": "claims / exposure",
    "severity": "amount / claims",
    "pure_premium": "amount / exposure",
    "premium": "the premium itself",
    "risk_premium": "frequency times severity",
    "url_env": "the variable that holds the URL, which is never stored",
    "split_by": "recurs, so its rows stay on one side of the holdout",
    "term": "puts premium and exposure on a yearly footing",
    "on": "columns of both files",
    "date": "picks among a policy's several rows",
}


def write_draft(source_path: str | None, given: str | None, options: dict[str, Any]) -> str:
    """Draft a project file, and return what to tell the user."""
    origin = _origin(source_path, options)
    file = project_file(given)
    if file.exists():
        raise UserError(f"{file} exists, and init never overwrites: choose another name with -p FILE")
    listing = {}
    if "claims_file" in options:
        listing = {"path": options["claims_file"], **_chosen(options, _SPELLING)}
    guess = guess_project(_open(origin), _open(listing) if listing else None, options)

    for section in (origin, listing):
        if "path" in section:
            section["path"] = os.path.relpath(Path(section["path"]).expanduser().absolute(), file.parent)
    stem = file.stem if given else Path(source_path).stem if source_path else options.get("table", "")
    text = _text(_name(stem, file.parent), origin, listing, guess)
    parse_project(text, file)
    _create(file, text)
    return "\n".join([f"Wrote {file.name}", *_summary(guess), _next_step(given)])


def _chosen(options: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: options[key] for key in keys if key in options}


def _origin(source_path: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """The settings that say where the policies are. No message repeats what could hold a password."""
    files = [source_path or "", options.get("claims_file", "")]
    if any(_ADDRESS.search(path) and not os.path.isfile(path) for path in files) or not re.fullmatch(  # noqa: PTH113
        r"[A-Za-z_]\w*", options.get("url_env", "_")
    ):
        raise UserError(
            "init takes no URL, since it may hold a password: put it in an environment variable, and pass that "
            "variable's name, as in --url-env POLICIES_URL --table policies"
        )
    if (source_path is None) == ("url_env" not in options):
        raise UserError("give either a FILE of policies, or --url-env NAME with --query SQL or --table NAME")
    if source_path is not None:
        if "query" in options:
            raise UserError(
                "--query goes with --url-env: for a DuckDB or SQLite file, name a table or view with --table"
            )
        return {"path": source_path, **_chosen(options, ("sheet", "table", *_SPELLING))}
    if ("query" in options) == ("table" in options):
        raise UserError("--url-env needs either --query SQL or --table NAME")
    if "table" in options and not re.fullmatch(r"[^\W\d][\w$]*(\.[^\W\d][\w$]*){0,2}", options["table"]):
        raise UserError("--table takes a plain name, such as pricing.policies: quote any other in a --query")
    query = options.get("query") or f"SELECT * FROM {options.get('table', '')}"
    return {"url_env": options["url_env"], "query": query, **_chosen(options, ("decimal", "date_order"))}


def _open(origin: dict[str, Any]) -> Source:
    data = Data(**origin)
    for problem in data.problems("data"):
        raise UserError(problem)
    return Source(Path.cwd(), data)


def _name(stem: str, folder: Path) -> str:
    name = "" if re.search(r"[*?]", stem) else re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")[:50]
    name = name if re.match("[a-z]", name) else f"book_{name}".strip("_")
    taken = folder / f"{name}.duckdb"  # such as by the source itself
    return f"{name}_results" if taken.exists() and not taken.is_symlink() else name


def _create(file: Path, text: str) -> None:
    """Write a new file whole, or leave none."""
    try:
        content = text.encode()
    except UnicodeEncodeError:
        raise UserError("a project file is UTF-8, and a path given to init is not: rename the file") from None
    stream = file.open("xb")
    try:
        with stream:
            stream.write(content)
    except BaseException:
        file.unlink()
        raise


def _summary(guess: Guess) -> list[str]:
    def pairs(settings: dict[str, Any]) -> str:
        return ", ".join(f"{key} = {_plain(value)}" for key, value in settings.items())

    facts = {
        "target": pairs(guess.target),
        "claims": pairs(guess.claims),
        "id": guess.data["id"] or "the row number",
        **{key: guess.data[key] for key in ("split_by", "period", "term")},
        **guess.features,
        "peer groups by": guess.by or "nothing",
        **{f"left out {column}": why for column, why in guess.left_out.items()},
    }
    return [*(f"  {key}: {_plain(value)}" for key, value in facts.items() if value), *guess.notes]


def _plain(value: Any) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value)


def _next_step(given: str | None) -> str:
    return f"Check it, then run: shap-assets refresh{f' -p {given}' if given else ''}"


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # JSON's strings and lists are TOML's too


def _comment(text: str) -> str:
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)


def _settings(values: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in values.items():
        comment = _COMMENTS.get(value if key == "kind" else key)
        if value:
            lines.append(f"{key} = {_toml(value)}" + (f"  # {comment}" if comment else ""))
    return lines


def _text(name: str, origin: dict[str, Any], listing: dict[str, Any], guess: Guess) -> str:
    of_amounts = guess.target["kind"] in ("severity", "pure_premium", "risk_premium")
    lines = [
        "# Drafted by `shap-assets init` from names and values: check it. Paths are relative to this file.",
        f"name = {_toml(name)}",
        '# schedule = "0 6 * * *"  # when `shap-assets ui` refreshes, in UTC',
        "\n[data]",
        *_settings(origin | guess.data),
        *([] if guess.data["where"] else ["# where = \"line = 'Property'\"  # a SQL filter"]),
        '# keep = ["broker"]  # further columns to publish',
        *(["\n[claims]", *_settings(listing | guess.claims)] if listing else []),
        "\n[target]",
        *_settings(guess.target),
        *(["# cap = 100000  # for each claim; what is above it is spread over the book"] if of_amounts else []),
        *map(_comment, guess.notes),
        "\n[features]",
        *_settings(guess.features),
        *(_comment(f"Left out {_toml(column)}: {why}") for column, why in guess.left_out.items()),
        "\n# [features.expressions]",
        '# value_per_unit = "insured_value / units"',
        "\n[peer_groups]",
        f'by = {_toml(guess.by)}  # a group for each value; ["a", "b"] within the list crosses two columns',
        "\n# [peer_groups.named]",
        "# older_florida = \"state = 'FL' AND year_built < 1980\"",
    ]
    return "\n".join(lines) + "\n"
