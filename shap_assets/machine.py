"""What this process may use of its machine."""

from functools import cache

from joblib import cpu_count


@cache
def cores() -> int:
    """The number of processors, within the limits of a container or an affinity mask."""
    return cpu_count()
