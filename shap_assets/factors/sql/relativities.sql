WITH cells AS (
{% for f in features %}
    SELECT
        __grp,
        {{ f.name | literal }} AS feature,
        {{ levels[f.name].label_sql("__key") }} AS level,
        count(*) AS n_policies,
        sum(__claims) AS n_claims,
        sum(__weight) AS weight,
        sum(__weight * __actual) / sum(__weight) AS actual,
        sum(__weight * __predicted) / sum(__weight) AS predicted,
        sum(__weight * phi) / sum(__weight) AS weighted_phi,
        exp(avg(phi)) AS factor,
        count(*) < {{ min_level_policies }} AS suppressed
    FROM (
        SELECT __grp, {{ levels[f.name].key_sql }} AS __key, {{ f.shap }} AS phi, __claims, __weight, __actual, __predicted
        FROM __members
    )
    GROUP BY __grp, __key
    {{ "UNION ALL" if not loop.last }}
{% endfor %}
), based AS (
    {# The book's base level serves every group in which it is shown; otherwise the heaviest does. #}
    SELECT cells.*, level_order, band_low, band_high,
        NOT suppressed AND row_number() OVER (
            PARTITION BY __grp, feature ORDER BY suppressed, l.is_base DESC, weight DESC, level_order
        ) = 1 AS is_base
    FROM cells JOIN __levels l USING (feature, level)
)
SELECT
    __grp, feature, level, level_order, band_low, band_high, n_policies,
    {% for column in ["n_claims", "weight", "actual", "predicted"] %}
    CASE WHEN NOT suppressed THEN {{ column }} END AS {{ column }},
    {% endfor %}
    CASE WHEN NOT suppressed THEN
        exp(weighted_phi - max(CASE WHEN is_base THEN weighted_phi END) OVER (PARTITION BY __grp, feature))
    END AS relativity,
    is_base,
    CASE WHEN NOT suppressed THEN
        factor / avg(CASE WHEN NOT suppressed THEN factor END) OVER (PARTITION BY __grp, feature)
    END AS relativity_mean_one,
    suppressed
FROM based
