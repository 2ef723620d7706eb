{# Each claim's row. Rows that repeat an id are one policy, whose usable row takes the claim.
   Rows are grouped before the join, so a key that very many share cannot multiply them. #}
WITH candidates AS (
    SELECT {{ keys }}, {{ "first_day, last_day," if dated }}
        min((NOT usable, "row")) AS best, min(policy_id) AS first_id, max(policy_id) AS last_id
    FROM policies SEMI JOIN claims USING ({{ keys }})
    GROUP BY ALL
), fitting AS (
    FROM claims JOIN candidates USING ({{ keys }})
{% if dated %}
    WHERE day BETWEEN first_day AND last_day
    QUALIFY first_day = max(first_day) OVER (PARTITION BY claim)  {# a loss on the day of renewal is the new term's #}
{% endif %}
)
SELECT claim, min(best)[2] AS "row", coalesce(min(first_id) <> max(last_id), false) AS doubtful
FROM fitting
GROUP BY claim
