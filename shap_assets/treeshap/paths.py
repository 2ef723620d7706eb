"""Restate a forest as conditions: for each node, the codes of one feature that lead to it."""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.codes import Alphabet, rank
from shap_assets.treeshap.compiled import kernel
from shap_assets.treeshap.forest import Forest

ONE = np.uint64(1)


class Paths(NamedTuple):
    """The reachable nodes, in preorder, so that a subtree is the range node..end[node]."""

    source: np.ndarray  # the node's index in the forest
    parent: np.ndarray  # -1 at a root
    end: np.ndarray
    feature: np.ndarray  # the one that the parent splits on; -1 at a root
    depth: np.ndarray  # distinct features from the root to here
    start: np.ndarray  # where the node's bit set begins in `allowed`
    allowed: np.ndarray  # uint64: codes of `feature` that pass all its splits down to here
    share: np.ndarray  # z: the product of cover ratios over those splits
    value: np.ndarray  # at a leaf
    reach: np.ndarray  # the product of cover ratios over the whole path

    @classmethod
    def of(cls, forest: Forest, alphabet: Alphabet) -> "Paths":
        # Stumps on the same feature come together, so that they can share a table.
        roots = forest.roots
        stump = (forest.left[forest.left[roots]] < 0) & (forest.left[forest.right[roots]] < 0)
        roots = roots[np.argsort(np.where(stump, forest.feature[roots], -1), kind="stable")]

        nodes = np.zeros((4, len(forest.left)), np.int64)
        count = _walk(roots, forest.left, forest.right, nodes)
        source, parent, end = nodes[:3, :count]
        feature = np.where(parent < 0, -1, forest.feature[source[parent]])
        start = np.append(0, np.cumsum(np.where(parent < 0, 0, (alphabet.sizes[feature] + 63) // 64)))
        paths = cls(
            *(source, parent, end, feature.astype(np.int64), np.zeros(count, np.int64)),
            *(start, np.zeros(start[-1], np.uint64), np.ones(count), forest.value[source], np.ones(count)),
        )
        _narrow(paths, forest, alphabet.edges, alphabet.start)
        return paths

    @property
    def leaves(self) -> np.ndarray:
        return np.flatnonzero(self.end == np.arange(1, len(self.end) + 1))


@kernel
def _walk(roots: np.ndarray, left: np.ndarray, right: np.ndarray, nodes: np.ndarray) -> int:
    """Fill in source, parent and end, and return the number of nodes reached."""
    source, parent, end, pending = nodes[0], nodes[1], nodes[2], nodes[3]
    count = 0
    for root in roots:
        node, above, waiting = np.int64(root), -1, 0
        while True:
            source[count], parent[count] = node, above
            if left[node] >= 0:
                pending[waiting] = above = count
                waiting += 1
                node = left[node]
            elif waiting:
                waiting -= 1
                above = pending[waiting]
                node = right[source[above]]
            else:
                count += 1
                break
            count += 1
    for at in range(count - 1, -1, -1):
        end[at] = max(end[at], at + 1)
        if parent[at] >= 0:
            end[parent[at]] = max(end[parent[at]], end[at])
    return count


@kernel
def has(bits: np.ndarray, start: int, code: int) -> bool:
    return (bits[start + (code >> 6)] >> np.uint64(code & 63)) & ONE == ONE


@kernel
def _put(bits: np.ndarray, start: int, code: int, on: bool) -> None:
    if has(bits, start, code) != on:
        bits[start + (code >> 6)] ^= ONE << np.uint64(code & 63)


@kernel
def _left_codes(forest: Forest, split: int, edges: np.ndarray, bits: np.ndarray, start: int) -> None:
    """Set the bits of the codes that go left at a split."""
    if np.isnan(forest.threshold[split]):
        for at in range(forest.category_count[split]):
            _put(bits, start, forest.categories[forest.category_start[split] + at] + 1, True)
    else:
        below = rank(edges, forest.threshold[split])
        for word in range(below >> 6):
            bits[start + word] = ~np.uint64(0)
        bits[start + (below >> 6)] = (ONE << np.uint64(below & 63)) - ONE
    _put(bits, start, len(edges) + 1, forest.missing_left[split])
    if forest.zero_missing[split]:
        _put(bits, start, rank(edges, 0.0), forest.missing_left[split])


@kernel
def _narrow(paths: Paths, forest: Forest, edges: np.ndarray, edge_start: np.ndarray) -> None:
    """Give each node its own split's condition, joined to any above it on the same feature."""
    allowed = paths.allowed
    for node in range(len(paths.parent)):
        parent, feature, start = paths.parent[node], paths.feature[node], paths.start[node]
        if parent < 0:
            continue
        split, words = paths.source[parent], paths.start[node + 1] - start
        _left_codes(forest, split, edges[edge_start[feature] : edge_start[feature + 1]], allowed, start)
        if node != parent + 1:
            for word in range(words):
                allowed[start + word] = ~allowed[start + word]

        ratio = forest.cover[paths.source[node]] / forest.cover[split] if forest.cover[split] > 0 else 0.5
        paths.reach[node] = paths.reach[parent] * ratio
        earlier = parent
        while earlier >= 0 and paths.feature[earlier] != feature:
            earlier = paths.parent[earlier]
        paths.depth[node] = paths.depth[parent] + (earlier < 0)
        paths.share[node] = ratio
        if earlier >= 0:
            paths.share[node] *= paths.share[earlier]
            for word in range(words):
                allowed[start + word] &= allowed[paths.start[earlier] + word]


@kernel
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
