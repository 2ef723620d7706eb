-- The holdout follows the md5 of split_by, so a policy keeps its side as the data grows.
SELECT *, __unit / 2 ** 64 < {{ holdout | literal }} AS __holdout
FROM (SELECT * REPLACE (md5_number_upper(__unit) AS __unit) FROM judged)
