"""Which errors a user is told of in one message, with no traceback."""

import difflib
import re


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the cure."""


def plain_message(error: BaseException) -> str | None:
    """Return None for a fault in the program itself."""
    if isinstance(error, UserError):
        return str(error)
    if any(sign in str(error) for sign in ("No space left on device", "disk is full", "Disk quota exceeded")):
        return "the disk is full: free some space and run this again. The live release is whole"
    if str(error) == "Query interrupted":  # Ctrl-C, as DuckDB words it
        return "stopped. The live release is whole"
    if isinstance(error, OSError) or type(error).__name__ == "IOException":  # the latter is DuckDB's
        return str(error)
    return None


def suggestion(word: str, choices: list[str]) -> str:
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f" (did you mean {folded[close[0]]!r}?)" if close else ""


def library_message(error: Exception) -> str:
    """A model library's complaint, without its time stamp and stack trace."""
    return " ".join(re.sub(r"^\[.*?\] .*?:\d+: ", "", str(error).partition("Stack trace")[0]).split())
