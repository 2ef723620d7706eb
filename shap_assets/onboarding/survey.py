"""A source's columns as `init` sees them: typed on a sample, and whole where a count must be exact."""

import re
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError
from shap_assets.onboarding import names
from shap_assets.reading.dates import fractional_years
from shap_assets.reading.layout import fold
from shap_assets.reading.source import Reading, Request, Source

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 3_000_000
FEW_LEVELS = 60
MAX_UNREADABLE = 0.02  # a feature with more would use up most of [data] max_unusable


class Survey:
    """`frame` holds the sampled rows in the file's order. Dates are fractional years, and flags are 0 or 1."""

    def __init__(self, source: Source, options: dict[str, Any]) -> None:
        self.source, self.options = source, options
        header = [name for name in source.sheets[0].header if name]
        policies = np.flatnonzero(~source.not_policy)
        size = min(len(policies), SAMPLE_ROWS, SAMPLE_CELLS // len(header))
        self.n_rows = len(policies)
        self.rows = np.sort(np.random.default_rng(0).choice(len(policies), size, replace=False))
        self.sample = source.sample(policies[self.rows])
        self.codes, self.named = cache(self._codes), cache(self._named)

        self.unusable: dict[str, str] = {}  # with the reason
        self.readings: dict[str, Reading] = {}
        lowered = [name.lower() for name in header]
        for name in header:
            if lowered.count(name.lower()) > 1:
                self.unusable[name] = "several columns have this name"
                continue
            try:
                self.readings[name] = self._reading(name)
            except UserError as error:
                self.unusable[name] = str(error)

        # A two-digit year is read as a term's dates are for `dates`, and as a feature's are for `frame`.
        past: list[Request] = [(name, "past date") for name in self.holding("date")]
        read = self.sample.read([*self.readings.items(), *past])
        self.dates = {name: read[name, "date"].values for name in self.holding("date")}
        parsed = {name: column for (name, _), column in read.items()}
        self.frame = pd.DataFrame({name: _series(column.values) for name, column in parsed.items()})
        self.levels: dict[str, int] = self.frame.nunique().to_dict()
        self.unreadable = {
            name
            for name, column in parsed.items()
            if column.unreadable is not None and column.unreadable.mean() > MAX_UNREADABLE
        }
        self.flags = {name for name in parsed if self.levels[name] == 2 and self._read(name, "flag").unreadable is None}

    def _read(self, name: str, reading: Reading) -> Any:
        return self.sample.read([(name, reading)])[name, reading]

    def _reading(self, name: str) -> Reading:
        reading = self.sample.guess(name, share=0.9, rows=500)
        if reading != "number":
            return reading
        cells = self.text(name, 200)
        if cells.str.fullmatch(r"\d{16,}").any():  # a code, which a float would not hold exactly
            return "label"
        compact = cells.str.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
        serial = cells.str.fullmatch(r"[34]\d{4}") & (names.START(name) or names.END(name))
        return "date" if len(cells) and (compact.all() or serial.all()) else "number"

    def text(self, name: str, rows: int = 2000) -> pd.Series:
        """Some filled cells, spread through the file, as they are written."""
        filled = self.sample.raw(name).drop_null()
        cells = filled.take(np.arange(0, len(filled), len(filled) // rows + 1)).to_pylist()
        return pd.Series([str(cell).strip().removesuffix(".0") for cell in cells], dtype="str")

    def _codes(self, name: str) -> np.ndarray:
        """Number the column's values, over every row of the file. A missing one is -1."""
        column = pc.filter(self.source.raw(name), pa.array(~self.source.not_policy))
        return pd.factorize(pd.arrays.ArrowExtensionArray(column))[0]

    def repeats(self, columns: list[str]) -> int:
        """How many rows of the file repeat an earlier row in all of these columns."""
        return int(pd.DataFrame({name: self.codes(name) for name in columns}).duplicated().sum())

    def holding(self, reading: Reading) -> list[str]:
        return [name for name, found in self.readings.items() if found == reading]

    def is_numeric(self, name: str) -> bool:
        return self.frame[name].dtype.kind == "f"

    def is_whole(self, name: str) -> bool:
        return self.readings[name] == "number" and bool((self.frame[name].dropna() % 1 == 0).all())

    def is_round(self, name: str) -> bool:
        """Whether most values end in 00, as sums that people choose do."""
        return self.readings[name] == "number" and (self.frame[name].dropna() % 100 == 0).mean() > 0.5

    def holds_years(self, name: str) -> bool:
        return self.frame[name].dropna().between(1900, 2100).mean() > 0.9

    def given(self, key: str) -> list[str]:
        """The columns that a flag names."""
        value = self.options.get(key, [])
        wanted = [value] if isinstance(value, str) else value
        spelling = {fold(name): name for name in self.readings}
        for name in wanted:
            if fold(name) not in spelling:
                raise UserError(f"--{key} names {name!r}, but the columns are {self.listed()}")
        return [name if name in self.readings else spelling[fold(name)] for name in wanted]

    def _named(self, role: str) -> list[str]:
        """The columns of numbers whose names best fit a role."""
        numbers = {name: names.spaced(name).replace(" ", "") for name in self.holding("number")}
        for pattern in names.ROLES[role]:
            if found := [name for name, joined in numbers.items() if re.fullmatch(pattern, joined)]:
                return found
        return []

    def listed(self) -> str:
        return ", ".join(self.readings)


def _series(column: Any) -> pd.Series:
    if pa.types.is_date(column.type):
        column = fractional_years(column)
    return (column if pa.types.is_string(column.type) else column.cast(pa.float64(), safe=False)).to_pandas()


def is_count(column: pd.Series) -> bool:
    """Whether a column could count claims: whole numbers, of which 0 is the commonest and 1 the next."""
    if column.dtype.kind != "f" or column.min() < 0 or (column.dropna() % 1 != 0).any():
        return False
    return list(column.value_counts().index[:2]) == [0, 1]
