"""Put a forest's nodes in the order in which a walk meets them."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import kernel
from shap_assets.treeshap.forest import Forest


class Nodes(NamedTuple):
    """The reachable nodes of some trees, in preorder.

    A subtree is the range node..end[node], so a split's children are node + 1 and end[node + 1].
    """

    source: np.ndarray  # the node's index in the forest
    parent: np.ndarray  # -1 at a root
    end: np.ndarray
    ratio: np.ndarray  # its share of its parent's cover
    reach: np.ndarray  # the product of those shares from the root

    @classmethod
    def of(cls, forest: Forest, roots: np.ndarray) -> Nodes:
        size = len(forest.left)
        source, parent, end, pending = np.zeros((4, size), np.int64)
        nodes = cls(source, parent, end, np.ones(size), np.ones(size))
        count = _order(roots, forest.left, forest.right, forest.cover, nodes, pending)
        return cls(*(array[:count] for array in nodes))

    @property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.parent < 0)

    def mean(self, forest: Forest) -> float:
        """The sum of these trees, averaged by their covers."""
        return float((np.where(forest.left < 0, forest.value, 0)[self.source] * self.reach).sum())


@kernel
def _order(
    roots: np.ndarray, left: np.ndarray, right: np.ndarray, cover: np.ndarray, nodes: Nodes, pending: np.ndarray
) -> int:
    """Fill in `nodes`, and return how many were reached. `pending` stacks the splits whose right side is to come."""
    source, parent, end, ratio, reach = nodes
    count = 0
    for root in roots:
        node, above, waiting = np.int64(root), -1, 0
        while node >= 0:
            source[count], parent[count] = node, above
            if above >= 0:
                ratio[count] = cover[node] / cover[source[above]] if cover[source[above]] > 0 else 0.5
                reach[count] = reach[above] * ratio[count]
            node = left[node]
            if node >= 0:
                pending[waiting] = above = count
                waiting += 1
            elif waiting:
                waiting -= 1
                above = pending[waiting]
                node = right[source[above]]
            count += 1
    for at in range(count - 1, -1, -1):
        if end[at] == 0:
            end[at] = at + 1
        if parent[at] >= 0 and end[parent[at]] == 0:  # going backwards, the right child comes first
            end[parent[at]] = end[at]
    return count
