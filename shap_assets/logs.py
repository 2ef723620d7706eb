"""Hand the package's log to whoever is listening: the terminal, or a Dagster run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Forward(logging.Handler):
    def __init__(self, receive: Callable[[int, str], None]) -> None:
        super().__init__()
        self.receive = receive

    def emit(self, record: logging.LogRecord) -> None:
        self.receive(record.levelno, record.getMessage())


@contextmanager
def sent_to(receive: Callable[[int, str], None]) -> Iterator[None]:
    """Call `receive` with the level and the text of each message of progress, and of each warning."""
    log, handler = logging.getLogger("shap_assets"), _Forward(receive)
    level = log.level
    log.addHandler(handler)
    log.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
