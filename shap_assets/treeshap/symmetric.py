"""SHAP values of CatBoost's symmetric trees, from the leaves that rows reach.

Each level of such a tree makes one split, and bit l of a leaf's number is the side taken at level l.
So a row's leaf tells how it fares at every split, and a background matters only through its share at each leaf.

A split may read a combination of features. As in CatBoost's own SHAP, the combination is one player,
whose value its features share equally. With no combinations, these are the exact Shapley values.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any, NamedTuple

import numpy as np

from shap_assets.treeshap.inputs import take_rows

BLOCK_ROWS = 2**14
BLOCK_VALUES = 2**23  # pairs of sides in hand, times the values that each needs
EITHER = 2  # in base 3, the digit of a level that is summed over

type Player = frozenset[int]


class Tree(NamedTuple):
    values: np.ndarray  # by leaf
    covers: np.ndarray
    levels: list[Player]  # the features that each level reads; the root is last
    credited: list[Player]  # those that CatBoost credits: of a combination, only the categories taken whole


class Game(NamedTuple):
    """A tree's players, and each coalition S of them."""

    players: list[Player]
    shapley: np.ndarray  # [player, S]: the weight of the worth of S in the player's value
    holds: np.ndarray  # [S, level]
    cell: np.ndarray  # [S, leaf]: in base 3, the leaf's side at the levels of S, and EITHER at the others

    @classmethod
    def of(cls, levels: list[Player]) -> Game:
        players, depth = list(dict.fromkeys(levels)), len(levels)
        n, member = len(players), _bits(len(players))
        weight = np.array([0, *(1 / (n * comb(n - 1, size)) for size in range(n)), 0])
        size = member.sum(axis=1)
        holds, place = member[:, [players.index(level) for level in levels]], 3 ** np.arange(depth)
        cell = (holds * place) @ _bits(depth).T + (EITHER * (1 - holds) @ place)[:, None]
        return cls(players, np.where(member.T, weight[size], -weight[size + 1]), holds, cell)

    def table(self, weighted: np.ndarray) -> np.ndarray:
        """Take each leaf's value times its chance at the levels outside S, as [S, leaf]. Give φ as [player, leaf]."""
        return self.shapley @ np.bincount(self.cell.ravel(), weighted.ravel())[self.cell]


@dataclass
class SymmetricForest:
    trees: list[Tree]
    intercept: float
    n_features: int
    leaves: Callable[[Any], np.ndarray]  # from rows to [tree, row]

    def by_covers(self, X: Any) -> np.ndarray:
        """Path-dependent φ as CatBoost defines it, as [feature, row]."""
        tables = []
        for tree in self.trees:
            game = Game.of(tree.credited)
            chance = np.where(game.holds[:, :, None], 1, _cover_ratios(tree)).prod(axis=1)
            tables.append((game.players, game.table(tree.values * chance)))
        return self._looked_up(X, tables, np.ones((self.n_features, len(X)), np.bool_))

    def against(self, X: Any, background: Any, weight: np.ndarray, differs: np.ndarray) -> tuple[np.ndarray, float]:
        """φ as [feature, row], and the base value. A feature gets a share only at the rows where it `differs`."""
        tables, expected = [], self.intercept
        for tree, shares in zip(self.trees, self._shares(background, weight, [np.arange(len(weight))]), strict=True):
            game = Game.of(tree.levels)
            tables.append((game.players, game.table(tree.values * _margins(shares)[0, game.cell[::-1]])))
            expected += shares[0] @ tree.values
        return self._looked_up(X, tables, differs), expected

    def mean_shap(
        self, X: Any, weight: np.ndarray, sides: Sequence[np.ndarray], pairs: np.ndarray, differs: np.ndarray
    ) -> np.ndarray:
        """Mean φ as [feature, pair]."""
        means, n_leaves = np.zeros(differs.shape), [len(tree.values) for tree in self.trees]
        step = max(BLOCK_VALUES // max(max(n_leaves) ** 2, sum(n_leaves)), 1)
        for start in range(0, len(pairs), step):
            own = slice(start, start + step)
            used, place = np.unique(pairs[own], return_inverse=True)
            by_player: dict[Player, Any] = {}
            for tree, shares in zip(self.trees, self._shares(X, weight, [sides[at] for at in used]), strict=True):
                game, margins = Game.of(tree.levels), _margins(shares)
                ours, theirs = margins[place[:, 0]].take(game.cell, 1), margins[place[:, 1]].take(game.cell[::-1], 1)
                for player, values in zip(game.players, game.shapley @ ((ours * theirs) @ tree.values).T, strict=True):
                    by_player[player] = by_player.get(player, 0) + values
            means[:, own] = _shared_out(by_player, differs[:, own])
        return means

    def _shares(self, X: Any, weight: np.ndarray, sides: list[np.ndarray]) -> list[np.ndarray]:
        """For each tree, the share of weight as [side, leaf]."""
        rows, side = np.concatenate(sides), np.repeat(np.arange(len(sides)), [len(own) for own in sides])
        share = weight[rows] / np.bincount(side, weight[rows])[side]
        shares = [np.zeros((len(sides), len(tree.values))) for tree in self.trees]
        for block in _blocks(len(rows)):
            for own, leaf in zip(shares, self.leaves(take_rows(X, rows[block])), strict=True):
                own += np.bincount(side[block] * own.shape[1] + leaf, share[block], own.size).reshape(own.shape)
        return shares

    def _looked_up(self, X: Any, tables: list[tuple[list[Player], np.ndarray]], differs: np.ndarray) -> np.ndarray:
        values = np.zeros(differs.shape)
        for block in _blocks(len(X)):
            by_player: dict[Player, Any] = {}
            for (players, table), leaf in zip(tables, self.leaves(take_rows(X, block)), strict=True):
                for player, own in zip(players, table.take(leaf, axis=1), strict=True):
                    by_player[player] = by_player.get(player, 0) + own
            values[:, block] = _shared_out(by_player, differs[:, block])
        return values


def _blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS))


def _bits(n: int) -> np.ndarray:
    """[number under 2^n, bit]"""
    return np.arange(1 << n)[:, None] >> np.arange(n) & 1


def _cover_ratios(tree: Tree) -> np.ndarray:
    """[level, leaf]: the share of its node's cover that takes the leaf's side."""
    ratios, covers = np.empty((len(tree.levels), len(tree.covers))), tree.covers
    for level in range(len(tree.levels)):
        parents = covers[0::2] + covers[1::2]
        own = np.divide(covers, parents.repeat(2), out=np.zeros(len(covers)), where=covers > 0)
        ratios[level], covers = own.repeat(1 << level), parents
    return ratios


def _margins(shares: np.ndarray) -> np.ndarray:
    """From [side, leaf] to [side, cell]: add the digit EITHER to each level in turn."""
    n_sides, done = len(shares), 1
    for _ in range(shares.shape[1].bit_length() - 1):
        shares = shares.reshape(n_sides, -1, 2, done)
        shares, done = np.concatenate([shares, shares.sum(axis=2, keepdims=True)], axis=2), 3 * done
    return shares.reshape(n_sides, -1)


def _shared_out(by_player: dict[Player, np.ndarray], differs: np.ndarray) -> np.ndarray:
    values = np.zeros(differs.shape)
    for player, own in by_player.items():
        features = sorted(player)
        values[features] += own * differs[features] / differs[features].sum(axis=0).clip(1)
    return values
