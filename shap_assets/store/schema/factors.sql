{# Each macro gives its formula one group: the policies that meet a condition.
   A parameter replaces any column of its name, hence the underscores. #}
{% macro values(sources, roles) %}
SELECT __grp, __unit, __weight, __actual, __claims, __predicted,
    unnest([{% for source in formulas.sources if source in sources %}{{ formulas.sources.index(source) }}, {% endfor %}]) AS position
    {% for role in roles if role in sources[0] %}
    , unnest([{{ sources | map(attribute=role) | map("ident") | join(", ") }}]) AS {{ role }}
    {% endfor %}
FROM __members
{% endmacro %}
{% set numbers = formulas.sources | selectattr("__value", "defined") | list %}
{% for table, order in orders.items() %}
CREATE MACRO {{ table }}_for(__condition) AS TABLE
WITH __members AS MATERIALIZED (SELECT 0 AS __grp, exp(__log_predicted) AS __predicted, * FROM __book WHERE __condition)
{% if table != "benchmarks" %}
, __cells AS MATERIALIZED (
    WITH __values AS NOT MATERIALIZED ({{ values(formulas.sources, ["__level", "__band", "__shap", "__effect", "__frequency"]) }})
    FROM ({{ formulas.query("cells") }})
)
{% endif %}
{% if table == "breakdowns" and numbers %}
, __quartiles AS (
    WITH __values AS NOT MATERIALIZED ({{ values(numbers, ["__value", "__shap"]) }})
    FROM ({{ formulas.query("quartiles") }})
)
{% endif %}
SELECT * EXCLUDE (__grp) FROM ({{ formulas.query(table) }})
WHERE (SELECT count({{ "DISTINCT __unit" if formulas.rows_per_holder > 1 else "*" }}) FROM __members) >= {{ min_policies }}
ORDER BY {{ order }};
{% endfor %}
