"""What the tests for leaks share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

type Leaks = Iterator[tuple[str, str]]  # a column, and what shows it to be a leak

MAX_TERMS = 12  # in a sum or a product


@dataclass(frozen=True)
class Outcome:
    """What must not be given away, for the rows of the survey."""

    label: str
    money: pd.Series | None  # the premium, or the amount of claims
    per: list[pd.Series]  # what the money may be divided by
    claims: pd.Series | None  # their number, or failing that their amount
    exposure: pd.Series | None


def sparse_fit(columns: pd.DataFrame, target: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Fit least squares on the few columns that matter. Return their slopes, and the residual.

    Forward selection on the cross products: taking a column sweeps it out of the others and of the target, so a copy
    of one that is taken adds nothing. Columns that later ones made idle are dropped at the end.
    """
    centred = np.column_stack([columns - columns.mean(), target - target.mean()])
    products = centred.T @ centred
    spread, chosen = np.diag(products).copy(), []
    for _ in range(min(MAX_TERMS, columns.shape[1], len(target) // 5)):
        left = np.diag(products)[:-1]
        gains = products[:-1, -1] ** 2 / np.where(left > 1e-9 * spread[:-1], left, np.inf)
        best = int(gains.argmax())
        if gains[best] <= 1e-9 * spread[-1]:
            break
        chosen.append(best)
        products = products - np.outer(products[best], products[best]) / products[best, best]
    scale = np.sqrt(spread[chosen])
    scaled = np.linalg.lstsq(centred[:, chosen] / scale, centred[:, -1])[0]
    residual = centred[:, -1] - centred[:, chosen] / scale @ scaled
    matters = np.abs(scaled) > max(4 * residual.std(), 1e-4 * np.sqrt(spread[-1]))  # about four standard errors
    return pd.Series(scaled / scale, columns.columns[chosen])[matters], pd.Series(residual, target.index)
