{# What moved sharply between the release attached as __previous and this one. #}
{# In format 1, `relativity` held what is now `shap_relativity`, so that is what it is compared with. #}
{% set factor = "now.shap_relativity" if previous_format == 1 else "now.relativity" %}
INSERT INTO changes
SELECT 'policies' AS subject,
    format('The number of policies went from {:,} to {:,}', was.n_policies, now.n_policies) AS message
FROM __previous.release was, release now
WHERE abs(now.n_policies / was.n_policies - 1) > 0.2

UNION ALL
SELECT 'quality', format('Holdout deviance explained went from {:.1f}% to {:.1f}%', 100 * was.value, 100 * now.value)
FROM __previous.model_metrics was JOIN model_metrics now USING (split, metric)
WHERE split = 'holdout' AND metric = 'deviance_explained'
    AND abs(now.value - was.value) > least(0.05, greatest(0.005, 0.25 * abs(was.value)))

UNION ALL
SELECT 'drivers', format(
    'The importance of {} went from {:.0f}% to {:.0f}%',
    feature, 100 * coalesce(was.importance, 0), 100 * coalesce(now.importance, 0)
)
FROM (FROM __previous.importance WHERE peer_group = 'all') was
FULL JOIN (FROM importance WHERE peer_group = 'all') now USING (feature)
WHERE abs(coalesce(now.importance, 0) - coalesce(was.importance, 0)) > 0.05

UNION ALL (
    {# Quantile bands shift a little with the data, so they are matched by their place. Levels are
       compared about their own mean, so that a change of base level is not a move. #}
    WITH moves AS (
        SELECT now.feature, now.level, now.weight / sum(now.weight) OVER own AS share,
            ln({{ factor }} / was.relativity)
            - sum(now.weight * ln({{ factor }} / was.relativity)) OVER own / sum(now.weight) OVER own AS move
        FROM __previous.relativities was JOIN relativities now USING (peer_group, feature)
        WHERE peer_group = 'all' AND NOT was.suppressed AND NOT now.suppressed AND (
            was.level = now.level
            OR (was.level_order = now.level_order AND was.level LIKE '(%, %' AND now.level LIKE '(%, %')
        )
        WINDOW own AS (PARTITION BY now.feature)
    )
    SELECT 'relativities', format('The factor for {} {} moved by {:+.0f}%', feature, level, 100 * (exp(move) - 1))
    FROM moves WHERE share > 0.02 AND abs(move) > ln(1.1)
    ORDER BY abs(move) DESC LIMIT 10
)
