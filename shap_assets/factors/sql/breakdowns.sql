SELECT
    __grp, feature, kind, level,
    CASE WHEN NOT suppressed THEN low END AS min_value,
    CASE WHEN NOT suppressed THEN high END AS max_value,
    n_policies,
    CASE WHEN NOT suppressed THEN shap / n_policies END AS avg_impact,
    CASE WHEN NOT suppressed THEN (exp(shap / n_policies) - 1) * 100 END AS avg_impact_pct,
    suppressed
FROM (
    SELECT __grp, feature, kind, level, CAST(NULL AS DOUBLE) AS low, CAST(NULL AS DOUBLE) AS high, n_policies, shap,
        thin_level AS suppressed
    FROM __cells c JOIN __levels l ON l.position = c.position AND l.key = c.__level
    WHERE kind <> 'numeric'
    {% if sources | selectattr("__value", "defined") | list %}
    UNION ALL
    SELECT __grp, feature, kind, CASE WHEN quartile = 0 THEN '(missing)' ELSE 'Q' || quartile END, low, high,
        n_policies, shap, suppressed
    FROM __quartiles JOIN (SELECT DISTINCT position, feature, kind FROM __levels) USING (position)
    WHERE kind = 'numeric'
    {% endif %}
)
