"""Tell the columns that describe a person, and those that the law often bars from a price."""

from datetime import date

from shap_assets.onboarding import names
from shap_assets.onboarding.survey import Survey
from shap_assets.onboarding.timing import Timing

_MALE = names.Hint(
    r"^(m|h|male|man|men|mann?|mae?nnlich|homme|masc\w*|hombre|varon|homem|uomo|maschio|mies|mezczyzna|muz|mand|erkek"
    r"|mr|herr|monsieur|sr|dhr|м|муж\w*|男性?)$"
)
_FEMALE = names.Hint(
    r"^(f|w|v|k|female|wom[ae]n|weiblich|frau|femme|femi\w*|feme\w*|femmina|mujer|mulher|donna|vrouw|kvinn[ae]|kvinde"
    r"|nainen|kobieta|zena|kadin|mrs|ms|miss|mme|mlle|madame|sra|mevr|ж|жен\w*|女性?)$"
)
_CONTACT = {
    "an email address": r"[^@\s]+@[^@\s]+\.\w+",
    "a telephone number": r"\+\d[\d ().-]{7,}|\(?0?\d{2,4}\)?([ .-]\d{2,4}){2,4}",
    "a bank account": r"[A-Z]{2}\d\d[A-Z\d ]{11,30}",
}
ADULT = 15  # years: hardly a policyholder is younger, whereas some licences, cars and buildings are


def why_personal(survey: Survey, name: str, timing: Timing) -> str | None:
    column, reading, levels = survey.frame[name], survey.readings[name], survey.levels[name]
    if _is_birth(survey, name, timing):
        return "it gives a birth, which is a personal detail: rate on an age"
    if reading == "date" or (levels <= 20 and levels <= column.count() / 2):
        return None
    if reading == "label":
        cells = survey.text(name)
        for what, pattern in _CONTACT.items():
            if cells.str.fullmatch(pattern).mean() > 0.8 and cells.str.len().median() >= 10 and not names.CODE(name):
                return f"it looks like {what}, a personal detail"
    long_number = survey.is_whole(name) and column.median() > 1e6
    if names.PERSON(name) and not names.THING(name) and not names.CODE(name) and (reading == "label" or long_number):
        return "it is a name, address or other personal detail"
    return None


def _is_birth(survey: Survey, name: str, timing: Timing) -> bool:
    column = survey.frame[name]
    if name not in survey.dates:
        return names.BIRTH(name) and (not survey.is_numeric(name) or column.median() > 1900)
    if names.BIRTH(name) or names.LONG_AGO(name) or name in (timing.start, timing.period):
        return names.BIRTH(name)
    then = timing.start or timing.period
    age = (survey.frame[then] if then and survey.is_numeric(then) else date.today().year) - column
    return age.quantile(0.02) > ADULT and age.quantile(0.98) - age.quantile(0.02) > ADULT


def find_protected(survey: Survey) -> dict[str, str]:
    """The columns that give sex, race and the like, each with what it gives."""
    few = [name for name, levels in survey.levels.items() if 1 <= levels <= 30]
    sexes = [name for name in few if names.SEX(name) or _holds_sexes(survey, name)]
    found = {name: "a protected trait" for name in survey.readings if names.PROTECTED(name)}
    for name in few:
        if name in sexes or any(_same_split(survey, name, sex) for sex in sexes):
            found[name] = "sex"
    return found


def _holds_sexes(survey: Survey, name: str) -> bool:
    if survey.readings[name] != "label" or names.INITIALS(name):
        return False
    shares = survey.frame[name].value_counts(normalize=True)
    male, female = ([label for label in shares.index if hint(label)] for hint in (_MALE, _FEMALE))
    if {label.casefold() for label in shares.index[:2]} in ({"h", "m"}, {"m", "z"}, {"m", "n"}):
        return shares.iloc[:2].sum() > 0.98  # hombre and mujer, muž and žena, mies and nainen
    letters = sum(len(label) == 1 for label in shares.index)
    return bool(male and female) and shares[male + female].sum() > (0.8 if letters > 2 else 0.3)


def _same_split(survey: Survey, name: str, other: str) -> bool:
    """Whether a column is another under different labels."""
    if survey.levels[name] != survey.levels[other] or survey.levels[name] < 2:
        return False
    pairs = survey.frame[[name, other]].dropna().drop_duplicates()
    return len(pairs) == survey.levels[name] and bool((pairs.nunique() == len(pairs)).all())
