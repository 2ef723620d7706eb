"""Gather subtrees into groups that can share one table.

A group sorts each feature's codes into classes that it cannot tell apart. Its table has a
row for each combination of classes, so its size is the product of their numbers.
"""

from typing import NamedTuple

import numpy as np

from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.paths import Paths, conditions
from shap_assets.treeshap.tasks import pack, parallel, starts

MAX_DEPTH = 15  # distinct features on a path, so that a table index fits 16 bits
MAX_ROWS = 2**16 - 1
MAX_CLASSES = 256
PLAN_NODES = 2**13  # in one thread's share of the trees


class Classes(NamedTuple):
    """Working space for the classes of one group. Class c of a feature is a bit set of codes."""

    seen: np.ndarray  # uint64: the codes that occur in the data, feature after feature
    start: np.ndarray  # where each feature's words begin
    counts: np.ndarray  # classes of each feature; 0 if the group does not use it
    bits: np.ndarray  # uint64 [class, word]
    found: np.ndarray  # the conditions above a node

    @classmethod
    def of(cls, seen: list[np.ndarray]) -> Classes:
        words = [np.packbits(codes, bitorder="little").view(np.uint64) for codes in seen]
        start = starts([len(own) for own in words])
        bits = np.empty((2 * MAX_CLASSES, start[-1]), np.uint64)
        return cls(np.concatenate(words), start, np.zeros(len(seen), np.int64), bits, np.zeros(MAX_DEPTH, np.int64))

    def fresh(self) -> Classes:
        """Make another working space for the same data, for another thread."""
        return self._replace(counts=self.counts.copy(), bits=np.empty_like(self.bits), found=self.found.copy())


@inner
def admit(paths: Paths, classes: Classes, top: int, size: int, limit: int) -> int:
    """Split the classes by every condition on or under `top`, and return the table's new size.

    Gives up, returning more than `limit`, as soon as the table is too large.
    """
    bits, count, allowed = classes.bits, classes.counts, paths.allowed
    above = conditions(paths.parent, paths.feature, top, classes.found)
    for step in range(above + paths.end[top] - top - 1):
        node = classes.found[step] if step < above else top + 1 + step - above
        feature = paths.feature[node]
        first, last = classes.start[feature], classes.start[feature + 1]
        shift = paths.start[node] - first
        if count[feature] == 0:
            count[feature] = 1
            for word in range(first, last):
                bits[0, word] = classes.seen[word]
        before = now = count[feature]
        for old in range(before):
            inside = outside = np.uint64(0)
            for word in range(first, last):
                inside |= bits[old, word] & allowed[word + shift]
                outside |= bits[old, word] & ~allowed[word + shift]
            if inside and outside:
                for word in range(first, last):
                    bits[now, word] = bits[old, word] & ~allowed[word + shift]
                    bits[old, word] &= allowed[word + shift]
                now += 1
        if now > before:
            count[feature] = now
            size = size // before * now
            if size > limit or now > MAX_CLASSES:
                return limit + 1
    return size


@inner
def clear(count: np.ndarray) -> None:
    for feature in range(len(count)):
        count[feature] = 0


@kernel
def _plan(paths: Paths, classes: Classes, node: int, stop: int, target: int, out: np.ndarray, uses: np.ndarray) -> int:
    """Cover the trees from `node` to `stop` with subtrees, in groups of about `target` table rows.

    For each subtree, writes (top node, opens a group, table size so far) to `out` and the group's
    features so far to `uses`. Returns how many. The limit always leaves room for a leaf on its own.
    """
    written = size = 0
    while node < stop:
        limit = min(max(target, 2 << paths.depth[node]), MAX_ROWS)
        opens = size == 0
        if opens:
            clear(classes.counts)
        size = admit(paths, classes, node, max(size, 1), limit)
        if size <= limit:
            out[written, 0], out[written, 1], out[written, 2] = node, opens, size
            for feature, count in enumerate(classes.counts):
                uses[written, feature] = count > 0
            written += 1
            node = paths.end[node]
        else:
            size = 0
            node += opens  # too large even alone: go down to its children
    return written


class Groups(NamedTuple):
    """A plan's groups. Those with the same rare features are adjacent, so that a batch touches fewer features."""

    tops: np.ndarray  # the top node of each subtree, group after group
    start: np.ndarray  # where each group's subtrees begin, then the end
    size: np.ndarray  # table rows
    n_features: np.ndarray
    n_leaves: np.ndarray

    @classmethod
    def plan(cls, paths: Paths, classes: Classes, target: int) -> Groups:
        """Gather all the trees into groups of about `target` table rows."""
        roots = np.flatnonzero(paths.parent < 0)

        def cover(trees: slice) -> tuple[np.ndarray, np.ndarray]:
            start, stop = roots[trees.start], paths.end[roots[trees.stop - 1]]
            out, uses = np.empty((stop - start, 3), np.int64), np.empty((stop - start, len(classes.counts)), np.bool_)
            count = _plan(paths, classes.fresh(), start, stop, target, out, uses)
            return out[:count].copy(), uses[:count].copy()

        parts = parallel(cover, pack(paths.end[roots] - roots, PLAN_NODES))
        subtrees, uses = map(np.concatenate, zip(*parts, strict=True))
        tops, opens, sizes = subtrees.T
        group = np.cumsum(opens) - 1
        counts = np.bincount(group)
        last = np.cumsum(counts) - 1
        uses = uses[last]
        rarest_first = uses[:, np.argsort(uses.sum(axis=0), kind="stable")]
        order = np.lexsort(np.packbits(rarest_first, axis=1).T[::-1])
        n_leaves = np.bincount(group, (paths.end[tops] - tops + 1) // 2).astype(np.int64)
        return cls(
            tops[np.argsort(np.argsort(order)[group], kind="stable")],
            starts(counts[order]),
            sizes[last][order],
            uses.sum(axis=1)[order],
            n_leaves[order],
        )

    def part(self, own: slice) -> Groups:
        start = self.start[own.start : own.stop + 1]
        return Groups(
            self.tops[start[0] : start[-1]], start - start[0], self.size[own], self.n_features[own], self.n_leaves[own]
        )
