{# Totals by the group's own quartiles of each number. Its maximum is in Q4 unless the feature is constant.
   Missing values are quartile 0. #}
{% from "factors/sql/thin.sql" import thin with context %}
WITH __cuts AS MATERIALIZED (
    SELECT __grp, position, q[1] AS low, q[2] AS q1, q[3] AS q2, q[4] AS q3, q[5] AS high
    FROM (
        SELECT __grp, position, quantile_cont(__value, [0, 0.25, 0.5, 0.75, 1]) AS q
        FROM __values GROUP BY __grp, position
    )
), __placed AS NOT MATERIALIZED (
    SELECT __grp, position, __unit, __value, __shap,
        CASE WHEN __value IS NULL THEN 0 WHEN __value = high AND high > low THEN 4
            WHEN __value <= q1 THEN 1 WHEN __value <= q2 THEN 2 WHEN __value <= q3 THEN 3 ELSE 4 END AS quartile
    FROM __values JOIN __cuts USING (__grp, position)
), __totals AS MATERIALIZED (
    SELECT __grp, position, quartile, min(__value) AS low, max(__value) AS high, count(*) AS n_policies,
        sum(__shap) AS shap
    FROM __placed GROUP BY __grp, position, quartile
)
SELECT __totals.*, is_thin IS NOT NULL AS suppressed
FROM __totals LEFT JOIN ({{ thin("__totals", "__placed", "__grp, position, quartile") }}) USING (__grp, position, quartile)
