"""Recognise category labels that XGBoost 3.2 garbled.

It stored the labels end to end in UTF-8, and gave each one's length in characters where bytes were meant.
So Genève and Zürich became Genèv and eZüri. Later versions load such a model, and save it again, as if it were sound.
"""

from collections.abc import Iterable, Sequence
from typing import Any

GARBLED = "has categories beyond ASCII, which XGBoost 3.2 garbled: train it again with XGBoost 3.5 or later"


def was_cut(trained: Sequence[Any], found: Iterable[Any]) -> bool:
    """Whether a label of the data was stored cut short, with its end at the start of the next one."""
    if all(str(label).isascii() for label in trained):
        return False
    stored = [str(label).encode() for label in trained]
    following = dict(zip(stored, [*stored[1:], None], strict=False))
    for label in map(str, set(found) - set(trained)):
        kept, lost = label.encode()[: len(label)], label.encode()[len(label) :]
        if lost and kept in following:
            after = following[kept]
            if after is None or after.startswith(lost[: len(after)]):
                return True
    return False
