"""How the engine's loops are compiled."""

from typing import Any

from numba import njit

kernel: Any = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
