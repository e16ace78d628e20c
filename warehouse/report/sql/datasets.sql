SELECT *, regexp_matches(dataset, '^ml-(\d+[km]|latest)\b') AS movielens
FROM datasets
ORDER BY synthetic, dataset
