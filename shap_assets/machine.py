"""What this process may use of its machine."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def cores() -> int:
    """The number of processors, within the limits of a container or an affinity mask."""
    from joblib import cpu_count

    return cpu_count()


@cache
def _libraries() -> ThreadpoolController:
    import numpy  # noqa: F401  # its BLAS is found only once it has loaded

    return ThreadpoolController()


def serial_algebra() -> AbstractContextManager:
    """Keep NumPy's BLAS to one thread. Our matrices are small, so more only wait, and would change last digits."""
    return _libraries().limit(limits=1, user_api="blas")
