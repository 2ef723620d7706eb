"""What a column's name hints at. A hint settles only what the values leave open."""

import re
import unicodedata
from functools import cache


@cache
def spaced(name: str) -> str:
    """Split a name into plain words: `ÂgeConducteur_2` becomes `age conducteur 2`."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])", " ", plain).casefold()
    return " ".join(re.findall(r"[^\W_]+", parted.translate(str.maketrans("øæłđı", "oaldi"))))


class Hint:
    """Patterns, parted by white space: `words` match a whole word of a name, and `stems` any part of it."""

    def __init__(self, words: str = "", stems: str = "") -> None:
        patterns = [*(rf"\b(?:{word})\b" for word in words.split()), *stems.split()]
        self.pattern = re.compile("|".join(patterns).replace("_", " ?"))

    def __call__(self, name: str) -> bool:
        return bool(self.pattern.search(spaced(name)))


_PREMIUM = "premiums?|prem|gwp|prae?mie|primes?|premie|prima|premio|beitrag|cotisation|skladka"
_CLAIMS = "claims?|sin|sinistres?|schae?den|siniestros?|sinistr(?:i|os?)|schades?|skad(?:or|er)|szkod"
_COUNT = "n|nb|nbr|no|nr|num|number|count|cnt|nombre|anzahl|anz|zahl|aantal|antall?|numero|liczba"
_COST = "amount|amt|cost|costs|montant|cout|charge|aufwand|hoe?he|betrag|importe|coste?|costo|importo|bedrag|last"
_OF = "(?:of|de|di)?"

# Patterns for a whole name without its spaces. The first pattern that fits any column wins.
ROLES = {
    "premium": [
        rf"(gross|total|annual|written|policy|jahres|brutto)*({_PREMIUM})(amount|amt|tot|total|annuelle|anual|usd|eur|gbp)?",
        r".*(premium|prae?mie).*|prem(?!is|ier).*",
    ],
    "limit": [
        r"(coverage|policy|total)?limite?(amount|usd|eur|gbp)?",
        r"tiv|totalinsuredvalue|insuredvalue|(total)?suminsured|tsi|(versicherungs|deckungs)summe"
        r"|(capital|somme|valeur)assuree?|(suma|capital)asegurad[ao]|sommaassicurata|verzekerd(esom|bedrag)",
        r"(?!sub).*limit|.*cov|coverage(amount)?",
    ],
    "claims": [rf"(({_COUNT}){_OF}({_CLAIMS})|({_CLAIMS})({_COUNT}))(year|total)?", rf"{_CLAIMS}|freq|frequency"],
    "exposure": [
        r"(earned)?(exposure|expo|exp|exposition|exposicion|esposizione|exposicao)(in)?(years?|months?|weeks?|days?)?"
        r"|(policy|car|vehicle|earned)years|jahreseinheiten",
        r"(days|months)(insured|covered|onrisk|inforce|exposed)|(insured|covered|earned|risk)(days|months)",
    ],
    "amount": [
        r"(total|gross|net)?incurred(amount|amt|claims?|loss|losses)?",
        rf"(total)?({_CLAIMS}|loss|losses)({_COST}|paid|incurred)|({_COST}){_OF}({_CLAIMS})|losses|loss",
        rf"(?!last)({_COST})|paid|.+claim",
    ],
    "period": [
        r"(policy|uw|underwriting|accident|calendar|effective|id)?(year|yr)|uwy|yoa|yearofaccount|period"
        r"|annee|exercice|(zeichnungs|geschae?fts)?jahr|ano|anno|ejercicio|jaar|rok"
    ],
    "months": [r"(policy)?term(in)?(months?|mths)?|(duration)?months|laufzeit(monate)?"],
}

START = Hint("eff beg from von ab", "incept effective start begin debut effet inicio inizio decorrenza ingang")
END = Hint("exp end to until bis fin fine ende eind", "expir end_date ablauf echeance vencim scadenza einddat")
STAMP = Hint("ts loaded", "timestamp load_(at|date|dt|time) extract ingest created updated modified snapshot")
LOADING = Hint("etl dwh", "(batch|load|run)_(id|no|number) source_file")
LOSS_DATE = Hint("dol", "(loss|accident|occurrence|event)_(date|dt) date_(of_)?(loss|accident) surven schadentag")
LONG_AGO = Hint("", "licen permis hrerschein patente rijbewijs built construc baujahr regist zulassung circulation")

DAYS = Hint("days? jours? tagen? dias? giorni dagen dagar dage dni", r"days\b tage\b")
WEEKS = Hint("weeks? semaines? wochen semanas? settimane weken", r"weeks\b")
MONTHS = Hint("months? mths? mois monaten? mes(es|i)? maanden", r"months\b monate\b")
YEARS = Hint("years? yrs? ans annees? anos anni jaren", r"years\b jahre")

ID = Hint("id key ref reference uuid guid umr", r"^id_?(pol|cli|cust|cont|veh)")
NUMBERED = Hint("no nr num number", r"nummer\b numero")
OWNER = Hint(
    "pol row risk quote cert",
    "polic poliz polis contra[ct] vertrag certificate account client customer kunde insured holder member person",
)
CODE = Hint(
    "plz cp cap cep sic naics nace insee fips cresta",
    r"zip post_?(code|al|leit|n[ur]) pin_?code commune gemeinde municip comune county model"
    r" (code|type|typ|class|category|territory|zone|region|district|department|departement|make|brand)\b",
)
SIZE = Hint(
    "tiv tsi si",
    r"limit sum_?insured summe\b value valeur valor wert\b waarde capital a(ss|s)(ur|egur|icur) cov payroll turnover"
    " revenue income salary price",
)
PEERS = Hint("", "state region territory province country type class segment line coverage occupancy construction")

COUNTING = Hint(f"{_COUNT} {_COST} total")
PERSON = Hint(
    "name nom prenom nombre apellidos? nome cognome naam ssn nif dni bsn iban vin tel mobile plate passport",
    r"(sur|first|last|full|vor|nach|kunden)name ^(named_)?insured$ ^policy_holder$ add?ress direccion indirizzo street"
    " strasse mail phone telefo kennzeichen social_security national_id",
)
THING = Hint(
    "", "product model make brand city town region state count[ry] occupation indust broker agen carrier plan class veh"
)
BIRTH = Hint("dob born yob", "birth geb(urt|oorte|_dat) naiss nacim nascita nascimento fodsel fodelse urodz 生年 出生")
SEX = Hint(
    "sex[eo]? sesso genero ^genre$ kon kjonn koen plec male female homme femme ^title$ salutation anrede civilite пол",
    r"(?<!es)(?<!us)(?<!le)sex\b ^sex gender geschlecht geslacht sukupuoli pohlav cinsiyet kelamin 性別 性别",
)
INITIALS = Hint("", "constr pay freq bill gear size")  # where M and F are masonry and frame, or the like
PROTECTED = Hint(
    "race raza rasse caste",
    "ethni etnia religio konfession nationalit nacionalidad staatsangeh citizenship pregnan sexual"
    r" mari(tal|_stat) married familienstand e(sta(do)?|tat)_civil ^disab(led|ility)$",
)

PRICE = Hint(
    "prem gwp prime prima premio rol tax taxes fees? ipt",
    r"premium prae?mie premie beitrag cotisation commission provision brokerage courtage rate_on_line ^rate$"
    r" ^((tech\w*|net|gross|market|quoted)_)?price$",
)
LOSS = Hint(
    "clms? losses loss",
    r"claim incurred severity ^freq(uency)?$ sinistr siniestr scha(e?d|de) skad(e|or) szkod \breserves?\b ^paid$"
    r" (amount|total)_paid paid_(amount|amt)",
)
EARLIER = Hint(
    r"prev pre old last past lag ly py hist ant ncd ncb [nt]_[1-9]"
    r" \d+_(y|yrs?|years?|ans|j|jahren?|anos|anni|m|months)",
    "prior previous histor anterieur anterior anteced preced previo passe vorjahr vorschad vorig"
    " dernier pasado letzt scors ultim forra fjol before earlier former minus recent"
    r" \bno_claim claims?_free frei vrij since discount credit bonus limit deductible excess made cover",
)
AFTERWARDS = Hint("renewed lapse[ds]?", r"cancel churn storn resilia kuendig kundigung")
