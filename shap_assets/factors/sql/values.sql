{# A feature's value as text, with no ".0" on a whole number. #}
{% macro value_text(f) %}
{% if f.kind == "numeric" %}regexp_replace(CAST({{ f.name | ident }} AS VARCHAR), '\.0$', ''){% else %}CAST({{ f.name | ident }} AS VARCHAR){% endif %}
{% endmacro %}
