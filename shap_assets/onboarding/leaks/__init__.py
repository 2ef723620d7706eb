"""The one check of whether columns give the target away, alone or together.

A strong rating factor and a leak both predict the target, so strength proves nothing. Each test here looks for a
mark that only something worked out from the target can bear.
"""

from shap_assets.onboarding.leaks.claims import claim_leaks
from shap_assets.onboarding.leaks.evidence import Outcome
from shap_assets.onboarding.leaks.money import Money
from shap_assets.onboarding.survey import Survey

__all__ = ["Outcome", "find_leaks"]


def find_leaks(survey: Survey, outcome: Outcome, columns: list[str], innocent: list[str]) -> dict[str, str]:
    """Give the reason for each leak among `columns`. The `innocent` may be terms of a formula, but get no blame."""
    found: dict[str, str] = {}
    if outcome.claims is not None:
        found |= claim_leaks(survey, outcome.claims, outcome, columns)
    if outcome.money is not None:
        found |= Money(survey, outcome.money, outcome, [name for name in columns if name not in found]).leaks(innocent)
    return {name: f"{why}, so it gives the target away" for name, why in found.items() if name not in innocent}
