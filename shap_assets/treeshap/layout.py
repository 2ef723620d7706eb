"""Lay out the tables of a batch of groups: which row a policy looks up, and what each leaf sees there.

A row of a group's table is a cell. A leaf's pattern at a cell is the set of its conditions
that the cell meets, as a bit mask.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from shap_assets.treeshap.bits import ONE, WORD
from shap_assets.treeshap.compiled import inner, kernel
from shap_assets.treeshap.groups import MAX_DEPTH, MAX_ROWS, Classes, Groups, admit, clear
from shap_assets.treeshap.paths import Paths, conditions
from shap_assets.treeshap.tasks import lines, starts


class Index(NamedTuple):
    """From codes to cells, for up to LANES groups, each of which has one lane of a vector."""

    features: np.ndarray  # [feature in use, (row of `codes`, first row of `steps`)]
    steps: np.ndarray  # uint16 [code, lane]: what a code adds to each group's cell
    first_cell: np.ndarray  # where each group's cells begin when all are laid end to end, then the end


class Leaves(NamedTuple):
    """The leaves of those groups."""

    first: np.ndarray  # where each group's leaves begin, then the end
    node: np.ndarray
    conditions: np.ndarray  # [leaf, j]: the node that holds its j-th condition
    first_pattern: np.ndarray  # where each leaf's patterns begin, then the end
    patterns: np.ndarray  # uint16, one for each cell of the leaf's group


def lay_out(paths: Paths, classes: Classes, groups: Groups) -> tuple[Index, Leaves]:
    n_leaves, first_pattern = groups.n_leaves.sum(), starts(np.repeat(groups.size, groups.n_leaves))
    leaves = Leaves(
        starts(groups.n_leaves),
        np.empty(n_leaves, np.int64),
        np.empty((n_leaves, MAX_DEPTH), np.int64),
        first_pattern,
        np.empty(first_pattern[-1], np.uint16),
    )
    steps, n_features = lines(WORD * len(classes.seen), np.uint16), len(classes.counts)
    varies = np.zeros(n_features, np.bool_)
    _lay_out(paths, classes.fresh(), groups, steps, leaves, varies, np.empty(n_features, np.int64))
    varies[0] |= not varies.any()  # the look-up starts from a feature
    features = np.column_stack([np.flatnonzero(varies), WORD * classes.start[:-1][varies]])
    return Index(features, steps, starts(groups.size)), leaves


@inner
def _steps(classes: Classes, used: np.ndarray, steps: np.ndarray, lane: int) -> None:
    """Record what each code adds to the group's cell. A cell is a number with one digit a feature: its class."""
    stride = 1
    for feature in used:
        for digit in range(1, classes.counts[feature]):
            for word in range(classes.start[feature], classes.start[feature + 1]):
                codes = classes.bits[digit, word]
                while codes:
                    steps[WORD * word + np.int64(trailing_zeros(codes)), lane] = digit * stride
                    codes &= codes - ONE
        stride *= classes.counts[feature]


@inner
def _patterns(paths: Paths, classes: Classes, used: np.ndarray, nodes: np.ndarray, patterns: np.ndarray) -> None:
    """Work out a leaf's pattern at each cell, one digit at a time. `nodes` are its conditions."""
    patterns[0], stride = 0, 1
    for feature in used:
        j = 0
        while j < len(nodes) and paths.feature[nodes[j]] != feature:
            j += 1
        first = classes.start[feature]
        for digit in range(classes.counts[feature] - 1, -1, -1):
            bit = 0
            if j < len(nodes):
                shift = paths.start[nodes[j]] - first
                for word in range(first, classes.start[feature + 1]):
                    if classes.bits[digit, word]:  # a class is wholly in or out, so any one word settles it
                        bit = 1 << j if classes.bits[digit, word] & paths.allowed[word + shift] else 0
                        break
            for cell in range(stride):
                patterns[np.uint64(digit * stride + cell)] = patterns[cell] | bit
        stride *= classes.counts[feature]


@kernel
def _lay_out(
    paths: Paths,
    classes: Classes,
    groups: Groups,
    steps: np.ndarray,
    leaves: Leaves,
    varies: np.ndarray,
    features: np.ndarray,
) -> None:
    leaf = 0
    for lane in range(len(groups.size)):
        tops = groups.tops[groups.start[lane] : groups.start[lane + 1]]
        clear(classes.counts)
        for top in tops:
            admit(paths, classes, top, np.int64(1), np.int64(MAX_ROWS))
        n_used = 0
        for feature in range(len(features)):
            varies[feature] |= classes.counts[feature] > 1
            features[n_used] = feature
            n_used += classes.counts[feature] > 0
        used = features[:n_used]
        _steps(classes, used, steps, lane)
        for top in tops:
            for node in range(top, paths.end[top]):
                if paths.end[node] == node + 1:
                    leaves.node[leaf], nodes = node, leaves.conditions[leaf]
                    depth = conditions(paths.parent, paths.feature, node, nodes)
                    _patterns(paths, classes, used, nodes[:depth], leaves.patterns[leaves.first_pattern[leaf] :])
                    leaf += 1
