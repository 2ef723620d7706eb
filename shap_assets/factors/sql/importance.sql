WITH by_band AS (
    SELECT __grp, position, sum(n_policies) AS n, sum(shap) AS shap, sum(size) AS size, sum(swing) AS swing,
        sum(effect) / sum(n_policies) AS band_effect,
        sum(sum(effect)) OVER own / sum(sum(n_policies)) OVER own AS group_effect
    FROM __cells
    GROUP BY __grp, position, __band
    WINDOW own AS (PARTITION BY __grp, position)
), by_feature AS (
    SELECT __grp, position, CAST(sum(n) AS BIGINT) AS n_policies,
        sum(shap) / sum(n) AS mean, sum(size) / sum(n) AS size, sum(swing) / sum(n) AS swing,
        {# A feature with one level has one mean, so its spread is exactly 0. #}
        sum(n * abs(band_effect - group_effect)) / sum(n) AS spread
    FROM by_band
    GROUP BY __grp, position
)
SELECT
    __grp,
    feature,
    CAST(row_number() OVER (PARTITION BY __grp ORDER BY size DESC, feature) AS INTEGER) AS "rank",
    CAST(row_number() OVER (PARTITION BY __grp ORDER BY spread DESC, feature) AS INTEGER) AS rank_within,
    n_policies,
    size AS mean_abs_shap,
    size / nullif(sum(size) OVER (PARTITION BY __grp), 0) AS importance,
    CASE WHEN spread = 0 THEN 0 ELSE spread / sum(spread) OVER (PARTITION BY __grp) END AS importance_within,
    mean AS avg_impact,
    (exp(mean) - 1) * 100 AS avg_impact_pct,
    swing AS mean_relativity
FROM by_feature JOIN (SELECT DISTINCT position, feature FROM __levels) USING (position)
