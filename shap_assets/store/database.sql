{# One wide internal table holds every policy once. Views and macros read it by its own name, so a
   macro called from another catalog fails instead of reading the caller's `policies`. #}
{% from "factors/sql/values.sql" import value_text %}
CREATE TABLE __book AS
SELECT * FROM {{ policies }} POSITIONAL JOIN (
    SELECT __log_predicted, {{ features | map(attribute="shap") | join(", ") }} FROM {{ explained }}
);
CREATE TABLE __membership AS FROM {{ members }};

CREATE VIEW policies AS SELECT {{ columns | map("ident") | join(", ") }} FROM __book;

CREATE VIEW predictions AS
SELECT policy_id, CASE WHEN __holdout THEN 'holdout' ELSE 'train' END AS split, __weight AS weight,
    __actual AS actual, exp(__log_predicted) AS predicted, __log_predicted AS log_predicted
FROM __book;

{% set shap_columns %}{% for f in features %}, CAST(b.{{ f.shap }} AS DOUBLE) AS {{ f.name | ident }}{% endfor %}{% endset %}
CREATE VIEW shap_values AS SELECT b.policy_id AS policy_id {{ shap_columns }} FROM __book b;

CREATE VIEW shap_long AS
SELECT policy_id, __feature AS feature, __value AS value, __shap AS shap, (exp(__shap) - 1) * 100 AS impact_pct
FROM (
{% for f in features %}
    SELECT policy_id, {{ f.name | literal }} AS __feature, {{ value_text(f) }} AS __value,
        CAST({{ f.shap }} AS DOUBLE) AS __shap
    FROM __book {{ "UNION ALL" if not loop.last }}
{% endfor %}
);

{% set memberships %}__groups g JOIN __membership m ON m.grp = g.grp JOIN __book b ON b.__row = m.__row{% endset %}
CREATE VIEW peer_group_members AS
SELECT g.peer_group AS peer_group, b.policy_id AS policy_id FROM {{ memberships }};

CREATE VIEW peer_group_shap AS
SELECT g.peer_group AS peer_group, b.policy_id AS policy_id {{ shap_columns }} FROM {{ memberships }} WHERE g.reason IS NULL;

CREATE TABLE peer_groups AS
SELECT g.peer_group, definition, g.n_policies, CASE WHEN reason IS NULL THEN 'ok' ELSE 'suppressed' END AS status,
    reason, actual, predicted
FROM __groups g LEFT JOIN benchmarks b ON b.peer_group = g.peer_group AND b.period IS NULL
ORDER BY grp;

CREATE TABLE changes (subject VARCHAR, message VARCHAR);

CREATE VIEW policy_tariff AS
SELECT p.policy_id AS policy_id, p.factor AS factor, p.level AS level, t.relativity AS relativity
FROM ({{ policy_levels }}) p JOIN tariff t ON t.factor = p.factor AND t.level = p.level;

{# A parameter replaces any column of its name, hence the underscores. #}
{% for table, (query, order) in macros.items() %}
CREATE MACRO {{ table }}_for(__condition) AS TABLE
WITH __members AS MATERIALIZED (
    SELECT 0 AS __grp, __unit, __weight, __actual, __claims, exp(__log_predicted) AS __predicted
        {% for f in features %}, {{ f.name | ident }}, {{ f.shap }}{% endfor %}

    FROM __book WHERE __condition
)
SELECT * EXCLUDE (__grp) FROM ({{ query }})
WHERE (SELECT count(DISTINCT __unit) FROM __members) >= {{ min_policies }}
ORDER BY {{ order }};
{% endfor %}

CREATE MACRO explain_policy(__id) AS TABLE
WITH __chosen AS MATERIALIZED (
    SELECT *, exp(__log_predicted) AS __predicted FROM __book WHERE policy_id = CAST(__id AS VARCHAR)
)
{% set steps %}{% include "factors/sql/waterfall.sql" %}{% endset %}
SELECT * EXCLUDE (policy_id) FROM ({{ steps }}) ORDER BY step;
