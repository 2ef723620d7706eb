"""Restate a forest as conditions: for each node, the codes of one feature that lead to it."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.bits import ONE, put, words_for
from shap_assets.treeshap.codes import Alphabet, rank
from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.nodes import Nodes
from shap_assets.treeshap.tasks import starts


class Paths(NamedTuple):
    """The condition that leads to each of some `Nodes`, in their order."""

    parent: np.ndarray  # -1 at a root
    end: np.ndarray
    feature: np.ndarray  # the one that the parent splits on; -1 at a root
    depth: np.ndarray  # distinct features from the root to here
    start: np.ndarray  # where the node's bit set begins in `allowed`
    allowed: np.ndarray  # uint64: codes of `feature` that pass all its splits down to here
    share: np.ndarray  # z: the product of cover ratios over those splits
    value: np.ndarray  # at a leaf

    @classmethod
    def of(cls, forest: Forest, nodes: Nodes, alphabet: Alphabet) -> Paths:
        is_root = nodes.parent < 0
        feature = np.where(is_root, -1, forest.feature[nodes.source[nodes.parent]]).astype(np.int64)
        start = starts(np.where(is_root, 0, words_for(alphabet.sizes)[feature]))
        depth, allowed = np.zeros_like(feature), np.zeros(start[-1], np.uint64)
        share, value = nodes.ratio.copy(), forest.value[nodes.source]
        paths = cls(nodes.parent, nodes.end, feature, depth, start, allowed, share, value)
        if not is_root.all():
            _narrow(paths, forest, nodes.source, alphabet.edges, alphabet.start)
        return paths

    @property
    def leaves(self) -> np.ndarray:
        return np.flatnonzero(self.end == np.arange(1, len(self.end) + 1))


@inner
def _left_codes(forest: Forest, split: int, edges: np.ndarray, bits: np.ndarray, start: int) -> None:
    """Set the bits of the codes that go left at a split."""
    if np.isnan(forest.threshold[split]):
        for at in range(forest.category_count[split]):
            put(bits, start, forest.categories[forest.category_start[split] + at] + 1, np.bool_(True))
    else:
        below = rank(edges, forest.threshold[split])
        for word in range(below >> 6):
            bits[start + word] = ~np.uint64(0)
        bits[start + (below >> 6)] = (ONE << np.uint64(below & 63)) - ONE
    put(bits, start, len(edges) + 1, forest.missing_left[split])
    if forest.zero_missing[split]:
        put(bits, start, rank(edges, 0.0), forest.missing_left[split])


@kernel
def _narrow(paths: Paths, forest: Forest, source: np.ndarray, edges: np.ndarray, edge_start: np.ndarray) -> None:
    """Give each node its own split's condition, joined to any above it on the same feature."""
    allowed = paths.allowed
    for node in range(len(paths.parent)):
        parent, feature, start = paths.parent[node], paths.feature[node], paths.start[node]
        if parent < 0:
            continue
        split, words = source[parent], paths.start[node + 1] - start
        _left_codes(forest, split, edges[edge_start[feature] : edge_start[feature + 1]], allowed, start)
        if node != parent + 1:
            for word in range(words):
                allowed[start + word] = ~allowed[start + word]

        earlier = parent
        while earlier >= 0 and paths.feature[earlier] != feature:
            earlier = paths.parent[earlier]
        paths.depth[node] = paths.depth[parent] + (earlier < 0)
        if earlier >= 0:
            paths.share[node] *= paths.share[earlier]
            for word in range(words):
                allowed[start + word] &= allowed[paths.start[earlier] + word]


@inner
def conditions(parent: np.ndarray, feature: np.ndarray, node: int, found: np.ndarray) -> int:
    """List the deepest node for each feature on the path to `node`, and return how many."""
    count = 0
    while parent[node] >= 0:
        new = True
        for at in range(count):
            new &= feature[found[at]] != feature[node]
        if new:
            found[count] = node
            count += 1
        node = parent[node]
    return count


@kernel
def mark_pairs(paths: Paths, leaves: np.ndarray, found: np.ndarray, together: np.ndarray) -> None:
    """Mark in `together` each two features that share a path."""
    for leaf in leaves:
        count = conditions(paths.parent, paths.feature, leaf, found)
        for j in range(count):
            for k in range(count):
                together[paths.feature[found[j]], paths.feature[found[k]]] = True
