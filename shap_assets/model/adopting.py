"""Take a team's own model from its native file. Where the file leaves its prices in doubt, ask."""

from codecs import BOM_UTF8
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError, library_message
from shap_assets.model import labels
from shap_assets.model.features import Feature
from shap_assets.model.pricing import PricingModel, needs_library, read_native
from shap_assets.reading.values import MISSING_LEVEL, caseless
from shap_assets.settings.features import FeatureKind
from shap_assets.settings.model import Model
from shap_assets.treeshap.codes import MAX_CODES
from shap_assets.treeshap.garbling import GARBLED, was_cut
from shap_assets.treeshap.inputs import likeness
from shap_assets.treeshap.readers import TreeModel, catboost, xgboost

_SIGNATURES = {b"{": "xgboost", b"tree": "lightgbm", b"CBM1": "catboost"}
_LOG_TARGETS = ("rate_on_line", "premium")  # their models may be fitted to the log by squared error
_SENTINELS = {-1, *(1 - 10**digits for digits in range(2, 8)), *(10**digits - 1 for digits in range(3, 8))}
RESPELT_LABELS = 5000  # whose other spellings are looked up in a CatBoost model
PROBE_ROWS, PROBE_LABELS = 200, 10


class Matched(NamedTuple):
    """How one feature's labels reach the model."""

    categories: list[str]  # those that it knows, as the data spells them
    spellings: dict[str, str]  # as trained, by the data's spelling without case, where the model is given text
    missing_label: str | None  # the category that a missing value is given


def adopt(content: bytes, rows: pa.Table, kind: str, kinds: dict[str, FeatureKind], settings: Model) -> PricingModel:
    """Take a model from its native file, if its features and link fit the project."""
    place, content = f"[model] path {settings.path}", content.removeprefix(BOM_UTF8)
    library = _library(content, place)
    stated = _stated(library, settings, place)
    model = _read(library, content, stated, place)
    if model.n_outputs > 1:
        raise UserError(f"{place} has {model.n_outputs} outputs, and a pricing model has one")
    if model.link != "log" and not (model.link == "identity" and kind in _LOG_TARGETS):
        raise UserError(
            f"{place} has the objective {model.objective}, whose raw output is not the log of the "
            f"{kind.replace('_', ' ')}: it needs a log link (Poisson, Gamma or Tweedie)"
        )
    names = _names(model, list(kinds), place)
    trained = _trained_labels(model, [rows[name] for name in names], [kinds[name] for name in names])

    params: dict[str, Any] = {"path": settings.path, "objective": model.objective, "offset": settings.offset, **stated}
    features = []
    for position, name in enumerate(names):
        categorical = position in model.inputs.categorical or position in trained
        if categorical != (kinds[name] == "categorical"):
            wanted = "categorical" if categorical else "numeric or boolean"
            raise UserError(f"{place} takes {name!r} as {wanted}: list it so in [features]")
        feature = Feature(name, kinds[name], position)
        if categorical:
            subject = f"for {name!r}, {place}"
            if position in model.inputs.labels and was_cut(trained[position], _found(rows[name])):
                raise UserError(f"{subject} {GARBLED}")
            if isinstance(model, catboost.Reader):
                matched = _hashed_labels(model, feature, rows.select(names), settings, subject)
            else:
                matched = _listed_labels(trained.get(position), rows[name], settings, subject)
            feature = replace(feature, categories=matched.categories)
            if matched.spellings:
                params.setdefault("spellings", {})[name] = matched.spellings
            if matched.missing_label is not None:
                params.setdefault("missing_labels", {})[name] = matched.missing_label
        features.append(feature)
    adopted = PricingModel(library, content, params, features)
    if isinstance(model, xgboost.Reader):
        _ask_about_rounds(model, settings, place)
        _ask_about_missing(adopted, rows, settings, place)
    return adopted


def _library(content: bytes, place: str) -> str:
    library = next((name for start, name in _SIGNATURES.items() if content.lstrip().startswith(start)), None)
    if library is None:
        raise UserError(
            f"{place} is not a native XGBoost (.json, .ubj), LightGBM (.txt) or CatBoost (.cbm) file. "
            "A pickle can run code, so it is never loaded: save the model with its save_model method"
        )
    if find_spec(library) is None:
        raise needs_library(library)
    return library


def _stated(library: str, settings: Model, place: str) -> dict[str, Any]:
    """What the settings add to an XGBoost file."""
    given = {"rounds": settings.rounds, "missing": settings.missing}
    stated = {key: value for key, value in given.items() if value is not None and value is not False}
    if stated and library != "xgboost":
        raise UserError(f"{place} is not an XGBoost model, and its file says all that is needed: remove {min(stated)}")
    return stated


def _read(library: str, content: bytes, stated: dict[str, Any], place: str) -> TreeModel:
    try:
        model = read_native(library, content, **stated)
        if not isinstance(model, catboost.Reader):
            model.raw_prediction(np.full((1, len(model.inputs.names)), np.nan))  # the library must take it too
        elif model.n_outputs == 1:
            _ = model.symmetric
    except UserError:
        raise
    except Exception as error:  # each library has its own
        raise UserError(f"{place} cannot be used: {library_message(error)}") from None
    return model


def _names(model: TreeModel, listed: list[str], place: str) -> list[str]:
    """The project's features in the model's order."""
    if not model.inputs.named:
        raise UserError(f"{place} does not name its features: train it on a DataFrame, or set the names and save it")
    try:
        names = [listed[at] for at in model.inputs.positions(listed)]
    except ValueError:
        names = []
    if len(names) != len(listed):
        raise UserError(
            f"{place} has the features {model.inputs.names}, but [features] lists {listed}: make them match"
        )
    return names


def _found(column: pa.ChunkedArray) -> list[str]:
    """A column's labels, the commonest first."""
    counts = pc.value_counts(column.drop_null().cast(pa.string())).to_pylist()
    return [each["values"] for each in sorted(counts, key=lambda each: (-each["counts"], each["values"]))]


def _trained_labels(model: TreeModel, columns: list[pa.ChunkedArray], kinds: list[FeatureKind]) -> dict[int, list[Any]]:
    """The labels that the file lists, by feature. LightGBM does not say whose each list is, so the data decides."""
    inputs = model.inputs
    if inputs.unplaced is None:
        return inputs.labels
    found = [set(map(labels.meaning, _found(column.slice(0, 100 * PROBE_ROWS)))) for column in columns]

    def evidence(j: int, listed: list[Any]) -> float:
        meanings = {labels.meaning(labels.as_text(label)) for label in listed}
        return (kinds[j] == "categorical") / 2 + likeness(found[j], meanings, j in inputs.categorical)

    return inputs.unplaced.place(evidence)


def _listed_labels(trained: list[Any] | None, column: pa.ChunkedArray, settings: Model, subject: str) -> Matched:
    """Match labels to a model that lists its own, or that was trained on codes."""
    found = _found(column)
    if trained is None:
        for label in found:
            if not (label.isdecimal() and int(label) < MAX_CODES):
                raise UserError(
                    f"{subject} stores no labels, and the data has {label!r}: "
                    "train it on a pandas categorical, or give that column as its codes"
                )
        trained = list(range(max(map(int, found), default=0) + 1))
    matched = labels.match(found, trained, subject)
    if found and not matched:
        raise UserError(f"{subject} knows {trained[:5]}, but the data has {found[:5]}: use the same labels")
    ours = {theirs: label for label, theirs in matched.items()}
    categories = [ours.get(label, labels.as_text(label)) for label in trained]
    spare = [label for label in trained if label not in ours]
    missing = _missing_label(trained, spare, settings, subject) if column.null_count else None
    return Matched(categories, {}, None if missing is None else categories[trained.index(missing)])


def _missing_label(trained: list[Any], spare: list[Any], settings: Model, subject: str) -> Any:
    """The label that training gave to a missing category, if any. `spare` are those that the data lacks."""
    if settings.missing_label is not None:
        wanted = caseless(labels.as_text(settings.missing_label))
        return next((label for label in trained if caseless(labels.as_text(label)) == wanted), None)
    for label in spare:
        if caseless(labels.as_text(label)) in labels.FILLERS and label not in labels.BLANK_SPELLINGS:
            raise UserError(
                f"{subject} knows the label {label!r}, and the data has missing values. Set [model] missing_label "
                f'to "{label}" if training filled them with it, or else to "{MISSING_LEVEL}"'
            )
    return next((label for label in spare if labels.as_text(label) in labels.BLANK_SPELLINGS), None)


def _hashed_labels(model: catboost.Reader, feature: Feature, rows: pa.Table, settings: Model, subject: str) -> Matched:
    """Match labels to CatBoost, which keeps only hashes of its own, by trying the likely spellings of each."""
    column, found = rows[feature.name], _found(rows[feature.name])
    blanks = [*labels.BLANK_SPELLINGS, *labels.FILLERS, "Missing", "Unknown", settings.missing_label or ""]
    known = model.known(feature.position, found or blanks)
    if known is None:
        known = _probed(model, feature, rows, found, blanks)
    elif len(known.labels) < known.n_labels:
        doubtful = sorted(found, key=set(known.labels).__contains__)[:RESPELT_LABELS]
        tried = {spelling for label in [*doubtful, *blanks] for spelling in labels.spellings(label)}
        known = model.known(feature.position, sorted({*found, *tried})) or known
    trained = sorted(known.labels)
    matched = labels.match(found, trained, subject)
    spare = sorted(set(trained) - set(matched.values()))
    missing = _missing_label(trained, spare, settings, subject) if column.null_count else None

    unknown, n_absent = [label for label in found if label not in matched], known.n_labels - len(trained)
    if n_absent and column.null_count and missing is None and settings.missing_label is None:
        raise UserError(
            f"{subject} cannot take a missing value, which the data has: set [model] missing_label to the label "
            f'that training gave to one, or to "{MISSING_LEVEL}" if it saw none'
        )
    if unknown and (n_absent or not matched) and not settings.new_labels:
        raise UserError(
            f"{subject} does not know {unknown[:5]}, and knows labels that the data lacks. If they are spelt "
            "another way, use the model's spelling. If they are new to it, set [model] new_labels = true"
        )
    if known.one_hot and known.n_labels == 1 and unknown:  # of two labels, it needs to keep only one
        matched[unknown[0]] = unknown[0]
    if missing is not None and missing not in matched.values():
        matched[MISSING_LEVEL] = missing
    ours = {theirs: label for label, theirs in matched.items()}
    spellings = {label.casefold(): theirs for label, theirs in matched.items() if theirs != label}
    return Matched(sorted(matched), spellings, ours.get(missing))


def _probed(
    model: catboost.Reader, feature: Feature, rows: pa.Table, found: list[str], blanks: list[str]
) -> catboost.Known:
    """For a feature that the model uses only in combinations: the spellings that change where a sample of rows goes."""
    if not any(feature.position in level for tree in model.symmetric.trees for level in tree.levels):
        return catboost.Known(found, len(found), False)  # no label matters
    sample = rows.take(np.linspace(0, len(rows) - 1, PROBE_ROWS).astype(int)).to_pandas()
    for position in model.inputs.categorical:
        sample.isetitem(position, sample.iloc[:, position].fillna(MISSING_LEVEL))
    sample.columns = model.inputs.names

    def leaves(label: str) -> np.ndarray:
        return model.leaves(sample.assign(**{model.inputs.names[feature.position]: label}))

    unseen = leaves("\N{REPLACEMENT CHARACTER}")
    known = [label for label in dict.fromkeys([*found, *blanks]) if (leaves(label) != unseen).any()]
    for label in [label for label in found if label not in known][:PROBE_LABELS]:
        known += [other for other in sorted(set(labels.spellings(label))) if (leaves(other) != unseen).any()]
    # Any others may have been respelt in a way that was not tried.
    return catboost.Known(sorted(set(known)), len(set(known)) + (len(set(known)) < len(found)), False)


def _ask_about_rounds(model: xgboost.Reader, settings: Model, place: str) -> None:
    """best_iteration stays in a file after more training, and only XGBoost's wrappers heed it."""
    if settings.rounds is None and model.rounds < model.all_rounds:
        raise UserError(
            f"{place} has {model.all_rounds} rounds, and a best_iteration from early stopping that may be out of "
            f"date. Set [model] rounds = {model.rounds} to stop there, or rounds = {model.all_rounds} to use them all"
        )


def _ask_about_missing(model: PricingModel, rows: pa.Table, settings: Model, place: str) -> None:
    """XGBoost does not save `missing=`. Ask if a column ends in a likely marker, and the answer changes a price."""
    if settings.missing is not None:
        return
    for feature in (feature for feature in model.features if feature.kind == "numeric"):
        x = feature.numbers(rows[feature.name])
        for marker in {np.fmin.reduce(x, initial=0), np.fmax.reduce(x, initial=0)} & _SENTINELS:
            if ((x != marker) & (np.abs(x - marker) < abs(marker) / 2)).any():
                continue  # it has neighbours, so it is just the end of the range
            marked = rows.take(np.flatnonzero(x == marker)[:PROBE_ROWS])
            blank = pa.table({own.name: marked[own.name][:1] for own in model.features} | {feature.name: pa.nulls(1)})
            if model.effects(marked, blank)[:, feature.position].any():
                raise UserError(
                    f"{feature.name!r} holds {marker:.0f}, and {place} cannot say whether that stood for a missing "
                    f"value. Set [model] missing = {marker:.0f} if it was trained so, or else missing = false"
                )
