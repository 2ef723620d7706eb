{# What relativities and curves share: means by level or fine band, and each group's base level. #}
{% macro means(fine) %}
SELECT __grp, c.position, feature, level, key, band_low, band_high, is_base AS is_book_base,
    CAST(sum(n_policies) AS BIGINT) AS n_policies,
    sum(n_claims) AS n_claims,
    sum(weight) AS weight,
    {% for column in ["actual", "predicted", "shap", "effect", "frequency"] %}
    sum(weighted_{{ column }}) / sum(weight) AS {{ column }},
    {% endfor %}
    exp(sum(shap) / sum(n_policies)) AS factor,
    bool_or({{ "thin_band" if fine else "thin_level" }}) AS suppressed
FROM __cells c
JOIN __levels l ON l.position = c.position AND l.key = c.{{ "__band" if fine else "__level" }} AND l.fine = {{ fine | literal }}
GROUP BY __grp, c.position, feature, level, key, band_low, band_high, is_base
{% endmacro %}

{# The book's base level serves every group in which it is shown; otherwise the heaviest does. #}
{% macro bases() %}
FROM ({{ means(false) }}) WHERE NOT suppressed
QUALIFY row_number() OVER (PARTITION BY __grp, position ORDER BY is_book_base DESC, weight DESC, key) = 1
{% endmacro %}

{# Each mean `m` against its base level `b`. #}
{% macro against_base(fine) %}
SELECT
    m.__grp, m.feature, m.level, m.key + 1 AS level_order, m.band_low, m.band_high, m.n_policies,
    {% for column in ["n_claims", "weight", "actual", "predicted"] %}
    CASE WHEN NOT m.suppressed THEN m.{{ column }} END AS {{ column }},
    {% endfor %}
    CASE WHEN NOT m.suppressed THEN exp(m.effect - b.effect) END AS relativity,
    coalesce(m.level = b.level, false) AS is_base,
    {% if not fine %}
    CASE WHEN NOT m.suppressed THEN
        m.factor / avg(CASE WHEN NOT m.suppressed THEN m.factor END) OVER (PARTITION BY m.__grp, m.position)
    END AS relativity_mean_one,
    {% endif %}
    m.suppressed,
    {% if not fine %}
    CASE WHEN NOT m.suppressed THEN exp(m.shap - b.shap) END AS shap_relativity,
    {% endif %}
    CASE WHEN NOT m.suppressed THEN exp(m.frequency - b.frequency) END AS frequency_relativity,
    CASE WHEN NOT m.suppressed THEN exp(m.effect - m.frequency - (b.effect - b.frequency)) END AS severity_relativity
FROM ({{ means(fine) }}) m LEFT JOIN ({{ bases() }}) b ON b.__grp = m.__grp AND b.position = m.position
{% endmacro %}
