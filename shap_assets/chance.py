"""Random numbers that stay with a policyholder, whatever else is in the book and whichever libraries are installed."""

import numpy as np

_GOLDEN = 0x9E3779B97F4A7C15


def mixed(x: np.ndarray) -> np.ndarray:
    """One step of SplitMix64 (Steele, Lea and Flood, 2014): each bit of the input affects all of the output."""
    x = x + np.uint64(_GOLDEN)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(multiplier)
    return x ^ (x >> np.uint64(31))


def draw(unit: np.ndarray, stream: int) -> np.ndarray:
    """Give each unit a uniform number in (0, 1) that depends on it and `stream` alone."""
    return ((mixed(unit + np.uint64(stream * _GOLDEN % 2**64)) >> np.uint64(12)) + 0.5) / 2**52
