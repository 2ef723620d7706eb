"""The whole tariff on one sheet, and a calculator whose formulas read it."""

from typing import Any

import numpy as np
from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell

from shap_assets.factors.levels import Levels
from shap_assets.present.shareable import Record
from shap_assets.present.workbook.factors import CURRENT, INDICATED, NOTE, SELECTED, remark
from shap_assets.present.workbook.layout import FACTOR, GREY, ORANGE, PALE, TEXT, YELLOW, Column, Sheet
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.tariff.rates import Factor, RateTable, by_factor, places
from shap_assets.tariff.risks import made_up_risks

RISKS, PRINTED_RISKS = 20, 8


class Listing:
    """The Tariff sheet, and where each factor lies on it."""

    def __init__(self, sheet: Sheet, rows: list[Record], base_rate: float) -> None:
        book = sheet.book
        sheet.widen(1, 36)
        sheet.note(
            "A rate is the base rate times one selected relativity from each factor. The calculator reads this sheet."
        )
        sheet.cells.write(sheet.row, 0, "Base rate", book.style(bold=True))
        sheet.cells.write(sheet.row, 1, base_rate, book.style(book.rate_format, bold=True, align="left"))
        self.name, self.base_rate = sheet.name, f"{sheet.name}!{xl_rowcol_to_cell(sheet.row, 1, True, True)}"
        sheet.row += 2

        self.columns = [Column("factor", "Factor", TEXT), Column("level", "Level", TEXT)]
        self.columns += [Column("band_high", "Up to", "General"), Column("zone", "Zone", "0"), *book.observed_columns()]
        self.columns += [CURRENT, INDICATED, SELECTED, NOTE]
        shown = [
            row | {"note": remark(row), "band_high": None if row["feature_b"] else row["band_high"]} for row in rows
        ]
        top = sheet.table(self.columns, shown).start
        sheet.cells.freeze_panes(top, 0)
        sheet.cells.repeat_rows(top - 1)
        self.rows, self.tops = by_factor(rows), {}
        for name, own in self.rows.items():
            self.tops[name], top = top, top + len(own)

    def range(self, factor: str, key: str, count: int | None = None) -> str:
        """A column of the factor's rows, or of the first `count` of them."""
        column, top = [own.key for own in self.columns].index(key), self.tops[factor]
        ends = top, top + (count or len(self.rows[factor])) - 1
        return f"{self.name}!" + ":".join(xl_rowcol_to_cell(row, column, True, True) for row in ends)

    def place_formula(self, axis: Levels, cell: str) -> str:
        """The row of the feature's table that the value in `cell` falls in, from 1; 0 if there is none."""
        feature, rows = axis.feature, self.rows[axis.feature]
        if axis.edges is None:
            text = f"TRIM({cell})"
            if set(axis.labels) <= {"true", "false", MISSING_LEVEL}:
                text = f'SUBSTITUTE(SUBSTITUTE({text},"1","true"),"0","false")'
            # MATCH would take * and ? in a level for wildcards.
            label = f'IF({cell}="","{MISSING_LEVEL}",{text})'
            labels = self.range(feature, "level")
            return f"=SUMPRODUCT(({labels}={label})*(ROW({labels})-ROW({self.range(feature, 'level', 1)})+1))"
        below = f"SUMPRODUCT(--({self.range(feature, 'band_high', len(axis.edges))}<{cell}))" if axis.edges else "0"
        missing = len(rows) if rows[-1]["level"] == MISSING_LEVEL else 0
        return f'=IF({cell}="",{missing},IF(ISNUMBER({cell}),1+{below},NA()))'

    def relativity_formula(self, factor: Factor, cells: list[str]) -> str:
        """`cells` hold each feature's place. A two-way table lists its second feature within its first."""
        place = cells[0] if len(cells) == 1 else f"({cells[0]}-1)*{len(self.rows[factor.features[1]])}+{cells[1]}"
        return f"=IF({'*'.join(cells)}=0,1,INDEX({self.range(factor.name, 'relativity')},{place}))"


class Calculator:
    """A column for each risk. Every formula is saved with its value, for viewers that do not calculate."""

    def __init__(self, sheet: Sheet, listing: Listing, tariff: RateTable) -> None:
        self.sheet, self.listing, self.tariff = sheet, listing, tariff
        self.style, self.risks = sheet.book.style, made_up_risks(tariff, RISKS)
        self.axes = {factor.name: factor.axes[0] for factor in tariff.factors if len(factor.axes) == 1}

    def write(self) -> None:
        sheet, names = self.sheet, list(self.axes)
        sheet.note(
            "Type over the yellow cells: these risks are made up. Leave a cell empty for a missing value. "
            f"The rate is the {sheet.book.terms.rate}. A level that the tariff does not list is rated by 1."
        )
        sheet.header([Column("", "", TEXT), *(Column("", f"Risk {at + 1}", FACTOR) for at in range(RISKS))])
        rate_row, unlisted_row = self._rows(["Rate", "Levels not listed"])
        sheet.cells.freeze_panes(sheet.row, 1)
        sheet.heading("The risk")
        inputs = dict(zip(names, self._rows(names), strict=True))
        sheet.heading("The base rate and each factor")
        base_row, *factor_rows = self._rows(["Base rate", *(factor.name for factor in self.tariff.factors)])
        sheet.cells.print_area(0, 0, sheet.row - 1, PRINTED_RISKS)
        sheet.heading("Workings: the row of each table")
        workings = dict(zip(names, self._rows(names), strict=True))

        for name, axis in self.axes.items():
            self._inputs(inputs[name], axis)
            formula = self.listing.place_formula(axis, _cell(inputs[name]))
            self._fill(workings[name], formula, places(axis, self.risks[name]) + 1, self.style(font_color=GREY))
        for row, factor in zip(factor_rows, self.tariff.factors, strict=True):
            formula = self.listing.relativity_formula(factor, [_cell(workings[name]) for name in factor.features])
            self._fill(row, formula, factor.look_up(self.risks), self.style(FACTOR))
        rate = sheet.book.rate_format
        self._fill(base_row, f"={self.listing.base_rate}", np.full(RISKS, self.tariff.base_rate), self.style(rate))
        product = f"=PRODUCT({_cell(base_row)}:{_cell(factor_rows[-1])})"
        self._fill(rate_row, product, self.tariff.rates(self.risks), self.style(rate, bold=True, bg_color=PALE))
        unlisted = f"=COUNTIF({_cell(workings[names[0]])}:{_cell(workings[names[-1]])},0)"
        self._fill(unlisted_row, unlisted, np.zeros(RISKS), self.style("0;;", bold=True, font_color=ORANGE))

    def _rows(self, labels: list[str]) -> range:
        top = self.sheet.row
        self.sheet.cells.write_column(top, 0, labels, self.style(text_wrap=True))
        for row, label in enumerate(labels, top):
            self.sheet.make_room(row, [label])
        self.sheet.row += len(labels)
        return range(top, self.sheet.row)

    def _inputs(self, row: int, axis: Levels) -> None:
        cells, is_category = self.sheet.cells, axis.edges is None
        look = {"bg_color": YELLOW, "border": 1, "border_color": PALE, "align": "right", "shrink": True}
        style = self.style(TEXT if is_category else "General", **look)
        cells.write_row(row, 1, self.risks[axis.feature].to_pylist(), style)
        if is_category:
            choices = {
                "validate": "list",
                "source": f"={self.listing.range(axis.feature, 'level')}",
                "show_error": False,
            }
            cells.data_validation(row, 1, row, RISKS, choices)

    def _fill(self, row: int, formula: str, values: np.ndarray, style: Any) -> None:
        for column, value in enumerate(values.tolist(), 1):
            self.sheet.cells.write_formula(row, column, formula.format(column=xl_col_to_name(column)), style, value)


def _cell(row: int) -> str:
    """A row's cell in each risk's own column, which `Calculator._fill` fills in."""
    return f"{{column}}{row + 1}"
