{# Like every formula here, this reads `__members`: a row for each policy in each group `__grp`. #}
WITH means AS (
    SELECT __grp, count(*) AS n_policies
    {% for f in features %}
        , avg({{ f.shap }}) AS mean_{{ f.position }}
        , avg(abs({{ f.shap }})) AS size_{{ f.position }}
        , avg(exp(abs({{ f.shap }}))) AS swing_{{ f.position }}
    {% endfor %}
    FROM __members GROUP BY __grp
), spreads AS (
    SELECT m.__grp
    {% for f in features %}
        , avg(abs(m.{{ f.shap }} - means.mean_{{ f.position }})) AS spread_{{ f.position }}
    {% endfor %}
    FROM __members m JOIN means ON m.__grp = means.__grp GROUP BY m.__grp
), by_feature AS (
    SELECT __grp, n_policies, unnest([{{ features | map(attribute="name") | map("literal") | join(", ") }}]) AS feature
    {% for column in ["mean", "size", "swing", "spread"] %}
        , unnest([{% for f in features %}{{ column }}_{{ f.position }}{{ ", " if not loop.last }}{% endfor %}]) AS {{ column }}
    {% endfor %}
    FROM means JOIN spreads USING (__grp)
)
SELECT
    __grp,
    feature,
    CAST(row_number() OVER (PARTITION BY __grp ORDER BY size DESC, feature) AS INTEGER) AS "rank",
    CAST(row_number() OVER (PARTITION BY __grp ORDER BY spread DESC, feature) AS INTEGER) AS rank_within,
    n_policies,
    size AS mean_abs_shap,
    size / nullif(sum(size) OVER (PARTITION BY __grp), 0) AS importance,
    spread / nullif(sum(spread) OVER (PARTITION BY __grp), 0) AS importance_within,
    mean AS avg_impact,
    (exp(mean) - 1) * 100 AS avg_impact_pct,
    swing AS mean_relativity
FROM by_feature
