SELECT
    __grp, feature, kind, level,
    CASE WHEN NOT suppressed THEN low END AS min_value,
    CASE WHEN NOT suppressed THEN high END AS max_value,
    n_policies,
    CASE WHEN NOT suppressed THEN phi END AS avg_impact,
    CASE WHEN NOT suppressed THEN (exp(phi) - 1) * 100 END AS avg_impact_pct,
    suppressed
FROM (
{% for f in features %}
    SELECT
        __grp,
        {{ f.name | literal }} AS feature,
        {{ f.kind | literal }} AS kind,
        coalesce({{ "'Q' || " if f.kind == "numeric" }}CAST(__key AS VARCHAR), '(missing)') AS level,
        min(x) AS low, max(x) AS high, count(*) AS n_policies, avg(phi) AS phi,
        count(*) < {{ min_level_policies }} AS suppressed
    FROM (
    {% if f.kind == "numeric" %}
        {# The group's own quartiles. Its maximum is in Q4 unless the feature is constant. #}
        SELECT __grp, x, phi,
            CASE WHEN x = high AND high > low THEN 4
                 ELSE 1 + CAST(x > q1 AS INTEGER) + CAST(x > q2 AS INTEGER) + CAST(x > q3 AS INTEGER) END AS __key
        FROM (SELECT __grp, {{ f.name | ident }} AS x, {{ f.shap }} AS phi FROM __members)
        JOIN (
            SELECT __grp, q[1] AS low, q[2] AS q1, q[3] AS q2, q[4] AS q3, q[5] AS high
            FROM (
                SELECT __grp, quantile_cont({{ f.name | ident }}, [0, 0.25, 0.5, 0.75, 1]) AS q
                FROM __members GROUP BY __grp
            )
        ) USING (__grp)
    {% else %}
        SELECT __grp, {{ f.name | ident }} AS __key, CAST(NULL AS DOUBLE) AS x, {{ f.shap }} AS phi FROM __members
    {% endif %}
    )
    GROUP BY __grp, __key
    {{ "UNION ALL" if not loop.last }}
{% endfor %}
)
