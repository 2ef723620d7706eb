"""[data] and [claims]: where the rows come from, and which columns identify them."""

import codecs
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from shap_assets.settings.section import Names, Section, Share


class Origin(Section):
    """A file or a query, and how to read it."""

    path: str | None = None
    table: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    url_env: str | None = None
    query: str | None = None

    def problems(self, section: str) -> Iterator[str]:
        if (self.path is None) == (self.url_env is None):
            yield f"[{section}] needs either path, for a file, or url_env and query, for a database"
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            yield f'[{section}] encoding {self.encoding!r} is unknown: use a name such as "cp1250"'


class Data(Origin):
    id: Names = []
    split_by: Names = []
    period: str | None = None
    term: Names = Field(default=[], max_length=2)
    keep: Names = []
    where: str | None = None
    max_unusable: Share = 0.05


class Claims(Origin):
    on: Names = Field(min_length=1)
    amount: str
    date: str | None = None
