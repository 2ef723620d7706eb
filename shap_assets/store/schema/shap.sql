{% from "factors/sql/values.sql" import value_text %}
{% macro by_feature(prefix) %}
{% for f in features %}, CAST(b.{{ prefix }}_{{ f.position }} AS DOUBLE) AS {{ f.name | ident }}{% endfor %}
{% endmacro %}
CREATE VIEW shap_values AS SELECT b.policy_id AS policy_id {{ by_feature("__shap") }} FROM __book b;

CREATE VIEW effects AS SELECT b.policy_id AS policy_id {{ by_feature("__effect") }} FROM __book b;

CREATE VIEW peer_group_shap AS
SELECT g.peer_group AS peer_group, b.policy_id AS policy_id {{ by_feature("__shap") }}
FROM __groups g JOIN __membership m ON m.grp = g.grp JOIN __book b ON b.__row = m.__row
WHERE g.reason IS NULL;

CREATE VIEW shap_long AS
SELECT policy_id, __feature AS feature, __value AS value, __shap AS shap, (exp(__shap) - 1) * 100 AS impact_pct
FROM (
{% for f in features %}
    SELECT policy_id, {{ f.name | literal }} AS __feature, {{ value_text(f) }} AS __value,
        CAST({{ f.shap }} AS DOUBLE) AS __shap
    FROM __book {{ "UNION ALL" if not loop.last }}
{% endfor %}
);

CREATE MACRO explain_policy(__id) AS TABLE
WITH __chosen AS MATERIALIZED (
    SELECT *, exp(__log_predicted) AS __predicted FROM __book WHERE policy_id = CAST(__id AS VARCHAR)
)
{% set steps %}{% include "factors/sql/waterfall.sql" %}{% endset %}
SELECT * EXCLUDE (policy_id) FROM ({{ steps }}) ORDER BY step;
