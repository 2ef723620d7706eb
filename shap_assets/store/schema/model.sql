CREATE VIEW predictions AS
SELECT policy_id, CASE WHEN __holdout THEN 'holdout' ELSE 'train' END AS split, __weight AS weight,
    __actual AS actual, exp(__log_predicted) AS predicted, __log_predicted AS log_predicted
FROM __book;
