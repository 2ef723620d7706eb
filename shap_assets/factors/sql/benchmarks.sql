SELECT
    __grp, period, n_policies,
    {% for column in ["actual", "predicted", "actual_q1", "actual_median", "actual_q3", "premium_over_limit"] %}
    CASE WHEN NOT suppressed THEN {{ column }} END AS {{ column }},
    {% endfor %}
    suppressed
FROM (
    SELECT *, q[1] AS actual_q1, q[2] AS actual_median, q[3] AS actual_q3
    FROM (
        SELECT
            __grp, __period AS period, count(*) AS n_policies,
            sum(__weight * __actual) / sum(__weight) AS actual,
            sum(__weight * __predicted) / sum(__weight) AS predicted,
            {% if target == "rate_on_line" %}
            quantile_cont(__actual, [0.25, 0.5, 0.75]) AS q,
            sum(__actual * __scale) / sum(__scale) AS premium_over_limit,
            {% else %}
            CAST(NULL AS DOUBLE[]) AS q,
            CAST(NULL AS DOUBLE) AS premium_over_limit,
            {% endif %}
            grouping(__period) = 0 AND count(*) < {{ min_level_policies }} AS suppressed
        FROM (SELECT __grp, __period, __weight, __actual, __predicted, __scale FROM __members)
        GROUP BY GROUPING SETS ((__grp), (__grp, __period))
        HAVING grouping(__period) = 1 OR __period IS NOT NULL
    )
)
