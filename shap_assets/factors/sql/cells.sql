{# One pass over the policies gives the totals from which importance, relativities and curves all follow. #}
{% from "factors/sql/thin.sql" import thin with context %}
WITH __totals AS MATERIALIZED (
    SELECT
        __grp, position, __level, __band,
        count(*) AS n_policies,
        sum(__claims) AS n_claims,
        sum(__weight) AS weight,
        sum(__weight * __actual) AS weighted_actual,
        sum(__weight * __predicted) AS weighted_predicted,
        sum(__shap) AS shap,
        sum(abs(__shap)) AS size,
        sum(exp(abs(__shap))) AS swing,
        sum(__weight * __shap) AS weighted_shap,
        sum(__effect) AS effect,
        sum(__weight * __effect) AS weighted_effect,
        {{ "sum(__weight * __frequency)" if target == "risk_premium" else "CAST(NULL AS DOUBLE)" }} AS weighted_frequency
    FROM __values
    GROUP BY __grp, position, __level, __band
)
SELECT __totals.*, l.is_thin IS NOT NULL AS thin_level, b.is_thin IS NOT NULL AS thin_band
FROM __totals
LEFT JOIN ({{ thin("__totals", "__values", "__grp, position, __level") }}) l USING (__grp, position, __level)
LEFT JOIN ({{ thin("__totals", "__values", "__grp, position, __band") }}) b USING (__grp, position, __band)
ORDER BY __grp, position, __level, __band
