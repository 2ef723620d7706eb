{# About `rows` policies from each level of each group. A policy's draw is the same in every group. #}
SELECT c.cell, m.__row, m.__weight
FROM (SELECT __grp, {{ levels.label_sql("(" + levels.key_sql + ")") }} AS __level, __row, __weight FROM __members) m
JOIN __cells c ON c.__grp = m.__grp AND c.level = m.__level AND c.feature = {{ levels.feature | literal }}
WHERE NOT c.suppressed AND hash(m.__row + 1) / 2 ** 64 < {{ rows }} / c.n_policies
