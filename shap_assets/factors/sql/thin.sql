{# The cells, by `keys`, with too few policyholders to show. `totals` counts their rows, and `rows` lists them.
   Distinct holders are slow to count, so only cells whose rows leave it in doubt are counted. #}
{% macro thin(totals, rows, keys) %}
SELECT {{ keys }}, true AS is_thin FROM {{ totals }} GROUP BY {{ keys }} HAVING sum(n_policies) < {{ min_level_policies }}
{% if rows_per_holder > 1 %}
UNION
SELECT {{ keys }}, true FROM {{ rows }} SEMI JOIN (
    SELECT {{ keys }} FROM {{ totals }} GROUP BY {{ keys }}
    HAVING sum(n_policies) < {{ min_level_policies * rows_per_holder }}
) USING ({{ keys }})
GROUP BY {{ keys }} HAVING count(DISTINCT __unit) < {{ min_level_policies }}
{% endif %}
{% endmacro %}
