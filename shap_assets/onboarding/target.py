"""Choose what to model, and the columns that give it."""

from dataclasses import dataclass, field
from typing import Any

from shap_assets.errors import UserError
from shap_assets.onboarding import names
from shap_assets.onboarding.survey import Survey, is_count
from shap_assets.onboarding.timing import Timing, exposure_unit, exposures_by_value
from shap_assets.settings.data import Data
from shap_assets.settings.target import LISTED_KEYS, TARGET_KEYS
from shap_assets.sql import ident

ROLES = ("premium", "limit", "claims", "exposure", "amount")
MAX_UNUSABLE = Data().max_unusable


@dataclass
class Choice:
    settings: dict[str, Any]  # [target]
    where: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.settings["kind"]

    @property
    def columns(self) -> dict[str, str]:
        return {role: name for role, name in self.settings.items() if role in ROLES and name != 1}


def choose_target(survey: Survey, timing: Timing, listed: bool) -> Choice:
    """`listed` says that a claims listing gives the claims and their amounts."""
    options = survey.options
    if listed and "claims" in options:
        raise UserError("--claims-file counts the claims: leave out --claims")
    roles = [role for role in ROLES if not (listed and role in LISTED_KEYS)]
    found = {role: _candidates(survey, role) for role in roles}
    if not found["exposure"] and not timing.term:
        found["exposure"] = exposures_by_value(survey) or ([1] if listed else [])

    def lacking(kind: str) -> list[str]:
        needed = [key for key in TARGET_KEYS[kind] if key in roles and not (key == "exposure" and timing.term)]
        return [key for key in needed if not found[key]]

    def blanks(kind: str) -> list[str]:
        """The columns of claims that are often empty. A refresh would exclude those rows."""
        columns = [] if kind == "severity" else found.get(TARGET_KEYS[kind][0], [])
        return [n for n in columns if n not in found["premium"] and survey.frame[n].isna().mean() > MAX_UNUSABLE]

    def doubtful(kind: str) -> bool:
        return bool(blanks(kind)) or not set(flagged) <= set(TARGET_KEYS[kind])

    flagged = [role for role in roles if role in options]
    kinds = [options["kind"]] if "kind" in options else ["risk_premium"] if listed else list(TARGET_KEYS)
    kinds = [kind for kind in kinds if set(flagged) <= set(_keys(kind))]
    if not kinds:
        used = [f"--{key}" for key in ("kind", "claims_file", *flagged) if key in options]
        raise UserError(f"no kind of target takes all of {', '.join(used).replace('_', '-')}: leave one out")
    # A kind that is complete, else the one for which most has been found.
    kind = min(kinds, key=lambda kind: (len(lacking(kind)) / len(TARGET_KEYS[kind]), doubtful(kind)))
    if lacking(kind):
        recognised = len(kinds) < len(TARGET_KEYS) or any(found[key] for key in TARGET_KEYS[kind])
        raise UserError(_ask(survey, kind, lacking(kind)) if recognised else _ask_for_any(survey))

    choice = Choice({"kind": kind})
    for key in _keys(kind):
        if key in TARGET_KEYS[kind] and len(found.get(key, [])) > 1:
            raise UserError(f"the {key} could be any of {found[key]}: pass --{key} COLUMN")
        if len(found.get(key, [])) == 1 and (key in TARGET_KEYS[kind] or key in flagged):
            choice.settings[key] = found[key][0]
    choice.notes += [
        f"{name} is often empty, and such rows are unusable: write 0 for no claim" for name in blanks(kind)
    ]
    _settle_exposure(survey, timing, choice)
    _settle_price(survey, timing, choice)
    return choice


def _keys(kind: str) -> tuple[str, ...]:
    return (*TARGET_KEYS[kind], "claims") if kind == "pure_premium" else TARGET_KEYS[kind]


def _candidates(survey: Survey, role: str) -> list[Any]:
    if role == "exposure" and survey.options.get(role) in (1, "1"):
        return [1]
    for name in survey.given(role):
        if survey.readings[name] not in ("number", "flag"):
            raise UserError(f"--{role} needs a column of numbers, but {name} holds {survey.text(name)[:3].tolist()}")
        return [name]
    named = [name for name in survey.named(role) if not (role == "amount" and names.EARLIER(name))]
    if role == "limit":
        return [name for name in named if name not in survey.flags and _unusable(survey, name) <= MAX_UNUSABLE]
    if role == "claims":  # `claims` or `schaden` may as well be their cost
        return [name for name in named if not _is_cost(survey, name)]
    if role == "amount":
        return [name for name in named or survey.named("claims") if _is_cost(survey, name)]
    return named


def _is_cost(survey: Survey, name: str) -> bool:
    column = survey.frame[name]
    return bool(column[column > 0].median() > 30)


def _unusable(survey: Survey, name: str) -> float:
    return 1 - float((survey.frame[name] > 0).mean()) if survey.is_numeric(name) else 1.0


def _ask(survey: Survey, kind: str, keys: list[str]) -> str:
    flags = " ".join(f"--{key} COLUMN" for key in keys)
    one_year = " (or --exposure 1, if every policy ran a year)" if "exposure" in keys else ""
    other = "" if "kind" in survey.options else ", or another --kind"
    hint = _likely_counts(survey) if "claims" in keys else ""
    return f"cannot tell the target: for {kind} pass {flags}{one_year}{other}.{hint} The columns are {survey.listed()}"


def _ask_for_any(survey: Survey) -> str:
    return (
        "cannot tell the target. For claims pass --claims COLUMN --exposure COLUMN, or --claims-file FILE. "
        f"For prices pass --premium COLUMN.{_likely_counts(survey)} The columns are {survey.listed()}"
    )


def _likely_counts(survey: Survey) -> str:
    counts = [name for name in survey.holding("number") if survey.levels[name] > 2 and is_count(survey.frame[name])]
    return f" By its values, {' or '.join(counts[:3])} could count claims." if counts else ""


def _settle_exposure(survey: Survey, timing: Timing, choice: Choice) -> None:
    name = choice.settings.get("exposure")
    if name == 1 and "exposure" not in survey.options:
        choice.notes.append("No column gives the exposure or the term, so every policy is taken to have run a year")
    if name not in survey.readings:
        return
    if "exposure" not in survey.options and name not in survey.named("exposure"):
        choice.notes.append(f"{name} is taken for the exposure by its values alone. If it is not, pass --exposure")
    unit = exposure_unit(survey, name, timing)
    if unit != "years":
        choice.settings["exposure_unit"] = unit
        choice.notes.append(f"{name} is in {unit}, and is converted to years")
    elif survey.frame[name].quantile(0.9) > 3:
        choice.notes.append(f"{name} is taken as it is, so rates are for one unit of it")


def _settle_price(survey: Survey, timing: Timing, choice: Choice) -> None:
    if "premium" not in choice.settings:
        return
    if choice.kind == "premium" and "kind" not in survey.options:
        gaps = [f"{name} is 0 or empty in {_unusable(survey, name):.0%} of rows" for name in survey.named("limit")]
        why = gaps[0] if gaps else "No limit was found"
        choice.notes.append(f"{why}, so the premium itself is modelled. For rate on line, pass --limit COLUMN")
    # Rows with no cover or no charge are no priced policies, however many they are.
    gappy = [name for name in choice.columns.values() if _unusable(survey, name) > MAX_UNUSABLE]
    for name in gappy:
        if _unusable(survey, name) == 1:
            raise UserError(f"{name} is never above 0, so it cannot be part of the target: name another column")
        choice.notes.append(f"{name} is 0 or empty in {_unusable(survey, name):.0%} of rows, which `where` leaves out")
    choice.where = " AND ".join(f"{ident(name)} > 0" for name in gappy) or None
    for name in [] if timing.term else (survey.named("exposure") or exposures_by_value(survey))[:1]:
        if survey.levels[name] > 1:
            choice.notes.append(f"The premium is taken to be a year's, whatever {name} is. If it is not, pass --term")
