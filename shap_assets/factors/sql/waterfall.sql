{# From the baseline to the price of each policy in `__chosen`, then on to its actual figure. #}
{% from "factors/sql/values.sql" import value_text %}
WITH effects AS (
    SELECT policy_id, __scale, __predicted,
        unnest([{{ features | map(attribute="name") | map("literal") | join(", ") }}]) AS __feature,
        unnest([{% for f in features %}{{ value_text(f) }}{{ ", " if not loop.last }}{% endfor %}]) AS __value,
        CAST(unnest([{{ features | map(attribute="shap") | join(", ") }}]) AS DOUBLE) AS __shap
    FROM __chosen
), steps AS (
    SELECT policy_id, __scale, 0 AS step, '(baseline)' AS feature, CAST(NULL AS VARCHAR) AS value,
        CAST(NULL AS DOUBLE) AS shap, exp({{ baseline | literal }}) AS rate
    FROM __chosen
    UNION ALL
    SELECT policy_id, __scale, row_number() OVER by_size, __feature, __value, __shap,
        {# End on the model's own figure, which differs from the running sum by rounding. #}
        CASE WHEN row_number() OVER by_size = {{ features | length }} THEN __predicted
             ELSE exp({{ baseline | literal }} + sum(__shap) OVER by_size) END
    FROM effects
    WINDOW by_size AS (PARTITION BY policy_id ORDER BY abs(__shap) DESC, __feature)
    UNION ALL
    SELECT policy_id, __scale, {{ features | length + 1 }}, '(unexplained)', NULL,
        ln(CASE WHEN __actual > 0 THEN __actual / __predicted END), __actual
    FROM __chosen WHERE __actual IS NOT NULL
)
SELECT
    policy_id, CAST(step AS INTEGER) AS step, feature, value, shap,
    {# With no claims there is no ratio to speak of. #}
    (nullif(rate, 0) / lag(rate) OVER in_order - 1) * 100 AS impact_pct,
    rate,
    (rate - lag(rate) OVER in_order) * __scale AS impact_amount,
    rate * __scale AS amount
FROM steps
WINDOW in_order AS (PARTITION BY policy_id ORDER BY step)
ORDER BY policy_id, step
