INSERT INTO peer_groups
SELECT g.peer_group, definition, g.n_policies, CASE WHEN reason IS NULL THEN 'ok' ELSE 'suppressed' END AS status,
    reason, actual, predicted
FROM __groups g LEFT JOIN benchmarks b ON b.peer_group = g.peer_group AND b.period IS NULL
ORDER BY grp;

CREATE VIEW peer_group_members AS
SELECT g.peer_group AS peer_group, b.policy_id AS policy_id
FROM __groups g JOIN __membership m ON m.grp = g.grp JOIN __book b ON b.__row = m.__row;
