"""The one tree form that every model is read into."""

from typing import NamedTuple

import numpy as np

ZERO = float(np.float32(1e-35))  # LightGBM takes anything this small for zero


class Forest(NamedTuple):
    """The trees of one model output, as flat arrays indexed by node."""

    roots: np.ndarray  # int32, one a tree
    left: np.ndarray  # int32; negative at a leaf
    right: np.ndarray  # int32
    feature: np.ndarray  # int32
    threshold: np.ndarray  # float64: x < threshold goes left. NaN marks a categorical split
    missing_left: np.ndarray  # bool
    zero_missing: np.ndarray  # bool: zero goes where a missing value does
    value: np.ndarray  # float64, read at leaves
    cover: np.ndarray  # float64
    category_start: np.ndarray  # int64: where a node's entries begin in `categories`
    category_count: np.ndarray  # int64
    categories: np.ndarray  # int32: the codes that go left
    intercept: float
