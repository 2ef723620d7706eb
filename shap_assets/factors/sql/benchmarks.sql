{% from "factors/sql/thin.sql" import thin with context %}
WITH __totals AS MATERIALIZED (
    SELECT
        __grp, __period, count(*) AS n_policies,
        sum(__weight * __actual) / sum(__weight) AS actual,
        sum(__weight * __predicted) / sum(__weight) AS predicted,
        {% if target in ("rate_on_line", "premium") %}
        quantile_cont(__actual, [0.25, 0.5, 0.75]) AS q,
        {% else %}
        CAST(NULL AS DOUBLE[]) AS q,
        {% endif %}
        {{ "sum(__actual * __scale) / sum(__scale)" if target == "rate_on_line" else "CAST(NULL AS DOUBLE)" }} AS premium_over_limit
    FROM __members
    GROUP BY GROUPING SETS ((__grp), (__grp, __period))
    HAVING grouping(__period) = 1 OR __period IS NOT NULL
)
SELECT
    __grp, __period AS period, n_policies,
    {% for column, value in [("actual", "actual"), ("predicted", "predicted"), ("actual_q1", "q[1]"), ("actual_median", "q[2]"),
        ("actual_q3", "q[3]"), ("premium_over_limit", "premium_over_limit")] %}
    CASE WHEN is_thin IS NULL THEN {{ value }} END AS {{ column }},
    {% endfor %}
    is_thin IS NOT NULL AS suppressed
FROM __totals LEFT JOIN ({{ thin("__totals", "__members", "__grp, __period") }}) USING (__grp, __period)
