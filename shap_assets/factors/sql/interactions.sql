SELECT *,
    mean_abs_interaction / sum(mean_abs_interaction) OVER (PARTITION BY __grp) AS share,
    CAST(row_number() OVER (
        PARTITION BY __grp ORDER BY mean_abs_interaction DESC, feature_a, feature_b
    ) AS INTEGER) AS "rank"
FROM __strengths
WHERE mean_abs_interaction > 0
ORDER BY __grp, "rank"
