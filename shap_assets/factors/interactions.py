"""The strength of each pair of features' interaction, by peer group."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from shap_assets import sql
from shap_assets.model.pricing import PricingModel
from shap_assets.portfolio.peer_groups import Groups

GROUP_ROWS = 1_000


def interactions(rows: pa.Table, model: PricingModel, groups: Groups) -> pa.Table:
    """Average |Φ_ab + Φ_ba| over each group, or over a seeded sample of a large one."""
    draws = np.random.default_rng(0).random(len(rows))  # a policy's is the same in every group, so samples overlap
    samples = {
        grp: own[np.argpartition(draws[own], GROUP_ROWS)[:GROUP_ROWS]] if len(own) > GROUP_ROWS else own
        for grp, own in groups.members().items()
    }
    sizes = np.array([len(own) for own in samples.values()])
    group_of = np.repeat(np.arange(len(samples)), sizes)
    sampled, row_of = np.unique(np.concatenate(list(samples.values())), return_inverse=True)
    average = sparse.csc_array((1 / sizes[group_of], (group_of, row_of)))
    means = 0.0
    for part, pairs, halves in model.pair_values(rows.take(sampled)):  # noqa: B007
        means = means + 2 * (average[:, part] @ np.abs(halves))

    names, pairs = pa.array([feature.name for feature in model.features]), np.sort(pairs, axis=1)
    strengths = {
        "__grp": np.repeat(list(samples), len(pairs)),
        "feature_a": names.take(np.tile(pairs[:, 0], len(samples))),
        "feature_b": names.take(np.tile(pairs[:, 1], len(samples))),
        "mean_abs_interaction": np.ravel(means),
    }
    return groups.named(sql.select(sql.render("factors/sql/interactions.sql"), __strengths=pa.table(strengths)))
