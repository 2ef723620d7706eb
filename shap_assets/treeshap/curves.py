"""Trees that split on one feature alone. They need no tables: their sum is one value for each code.

That keeps the cost of a curve with a leaf for each of 50,000 categories in line with its size.
"""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.codes import Alphabet
from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.nodes import Nodes
from shap_assets.treeshap.walk import Walker


class Curve(NamedTuple):
    feature: int
    values: np.ndarray  # by code
    mean: float  # by the trees' covers

    @classmethod
    def of(cls, forest: Forest, roots: np.ndarray, alphabet: Alphabet, inputs: Inputs) -> Curve:
        """Walk one value of each code down the trees."""
        feature, nodes = int(forest.feature[roots[0]]), Nodes.of(forest, roots)
        examples: np.ndarray = np.concatenate([[-np.inf], alphabet.edges_of(feature), [np.nan]], dtype=inputs.dtype)
        walker = Walker(forest._replace(feature=np.zeros_like(forest.feature)), nodes, inputs)
        return cls(feature, walker.walk(examples[None])[0], nodes.mean(forest))


def sole_features(forest: Forest, nodes: Nodes) -> np.ndarray:
    """For each tree, the one feature that it splits on, or else -1."""
    own = forest.feature[nodes.source[nodes.roots]]
    is_split = forest.left[nodes.source] >= 0
    other = is_split & (forest.feature[nodes.source] != np.repeat(own, nodes.end[nodes.roots] - nodes.roots))
    return np.where(is_split[nodes.roots] & ~np.logical_or.reduceat(other, nodes.roots), own, -1)
