"""Each question about a price, from the user's words to an answer that both front doors can give.

A function here imports what it needs, so that `explain ID` loads neither Arrow nor the model.
"""

import logging
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from shap_assets import sql
from shap_assets.comparing.sides import Side, find_policy, find_side
from shap_assets.errors import UserError

if TYPE_CHECKING:
    from shap_assets.comparing.what_if import Changes
    from shap_assets.settings.project import Project

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    rows: Any  # an Arrow table, or a list of records
    text: Callable[[], str]


def policy(db: sql.Connection, policy_id: object, peers: object = None) -> Answer:
    from shap_assets.present.waterfall import policy_text

    own, others = find_policy(db, policy_id), _peers(db, peers)
    if others:
        from shap_assets.comparing.waterfalls import from_peers

        steps = from_peers(db, own, others)
    else:
        steps = sql.records(db, f"FROM explain_policy({sql.literal(own.label)})")
        if not steps[-1]["rate"]:  # the macro of a format 1 release gives -100 for no claims
            steps[-1]["impact_pct"] = None
    return Answer(steps, lambda: policy_text(db, own, steps, others))


def what_if(db: sql.Connection, policy_id: object, changes: Changes) -> Answer:
    from shap_assets.comparing.what_if import price_cases
    from shap_assets.present.comparisons import what_if_text

    own = find_policy(db, policy_id)
    cases = price_cases(db, own, changes)
    return Answer(cases.table, lambda: what_if_text(db, own, cases))


def comparison(db: sql.Connection, a: object, b: object) -> Answer:
    sides = find_side(db, a), find_side(db, b)  # a mistake shows before the model has loaded
    from shap_assets.comparing.comparison import compare
    from shap_assets.present.comparisons import comparison_text

    compared = compare(db, *sides)
    return Answer(compared.steps, lambda: comparison_text(db, compared))


def quotes(
    db: sql.Connection,
    risks: Any,
    peers: object = None,
    sheet: str | None = None,
    reference: str | None = None,
    project_file: Path | None = None,
) -> Answer:
    """`risks` is a path or an Arrow table."""
    from shap_assets.comparing.quoting import quote_file, quote_rows
    from shap_assets.present.quotes import quotes_text

    others = _peers(db, peers)
    if isinstance(risks, str | PathLike):
        now = project_now(db, project_file).data if project_file else None
        quoted = quote_file(db, str(risks), sheet, others, reference, now)
    else:
        quoted = quote_rows(db, risks, others, reference)
    return Answer(quoted.table, lambda: quotes_text(db, quoted))


def project_now(db: sql.Connection, file: Path) -> Project:
    """The settings in the project file. While that has a mistake in it, those of the release serve."""
    from shap_assets.settings.loading import load_project, parse_project

    try:
        return load_project(file)
    except UserError as mistake:
        log.warning("%s. Until that is mended, the settings that the release was made with are used", mistake)
        return parse_project(sql.scalar(db, "SELECT project_file FROM release"), file)


def _peers(db: sql.Connection, peers: object) -> Side | None:
    return None if peers is None else find_side(db, peers)
