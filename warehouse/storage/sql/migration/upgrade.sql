-- It fills what the results of the first two releases lack. Nothing else knows that they are old.
CREATE TEMP TABLE outdated AS SELECT DISTINCT dataset FROM earlier.shortlist;

-- They stored no advice, only this rule. It gives them the advice that they showed.
INSERT INTO advice BY NAME
WITH cells AS (
    -- Results of the first release have only `shortlisted`, and no baseline.
    SELECT
        dataset, budget, retriever, median_us, megabytes, fallback, deltas.best_member,
        coalesce(top_recall, basis_recall) AS basis_recall,
        coalesce(at_top.beats, deltas.beats) AS beats,
        coalesce(costs.members, shortlist.members) AS members,
        coalesce(as_good_as, [best]) AS as_good_as,
        coalesce(allowed, shortlisted) AS allowed,
        -- Among timed retrievers, the only one without a time is a baseline that is not in the suite.
        coalesce(
            median_us <= max_latency_us,
            max_latency_us IS NULL OR count(median_us) OVER (PARTITION BY dataset) > 0
        )
            AND coalesce(megabytes <= max_megabytes, true) AS within_caps,
        coalesce(retriever = datasets.baseline, false) AS is_baseline,
        coalesce(versus.verdict = 'pays', false) AS beats_baseline,
        deltas.delta IS NULL AS is_generator
    FROM earlier.shortlist
    FULL JOIN (FROM with_fallback SEMI JOIN outdated USING (dataset) WHERE segment = 'everyone') AS versus
        USING (dataset, retriever, budget)
    LEFT JOIN costs USING (dataset, retriever, budget)
    LEFT JOIN earlier.deltas USING (dataset, retriever, budget)
    LEFT JOIN (FROM earlier.ranked_deltas WHERE metric = 'recall') AS at_top USING (dataset, retriever, budget)
    LEFT JOIN machine.end_to_end USING (dataset, retriever, budget)
    JOIN datasets USING (dataset)
), eligible AS (
    -- The baseline and what beats it; or anything, if the baseline itself may not stay.
    SELECT *, is_baseline AND within_caps AND coalesce(allowed, true) AS may_stay
    FROM cells
    WINDOW at_budget AS (PARTITION BY dataset, budget)
    QUALIFY bool_or(allowed) OVER at_budget AND (
        may_stay OR within_caps AND allowed AND (beats_baseline OR NOT bool_or(may_stay) OVER at_budget)
    )
), proven AS (
    -- A merge must clearly beat each cheaper generator among them. Its own member is cheaper
    -- even if a wobble in the timings says otherwise.
    FROM eligible AS merged
    WHERE is_baseline OR NOT EXISTS (
        FROM eligible AS single
        WHERE (single.dataset, single.budget) = (merged.dataset, merged.budget)
            AND single.is_generator AND NOT single.is_baseline
            AND (
                single.retriever = merged.best_member
                OR coalesce(single.median_us <= merged.median_us, true)
            )
            AND NOT list_contains(merged.beats, single.retriever)
    )
), good AS (
    SELECT
        *, first(retriever) OVER by_recall AS best, basis_recall - first(basis_recall) OVER by_recall AS gap
    FROM proven
    WINDOW by_recall AS (PARTITION BY dataset, budget ORDER BY basis_recall DESC NULLS LAST, retriever)
    QUALIFY retriever = best OR list_contains(as_good_as, best)
), cheap AS (
    -- Timings wobble, and the advice should not: up to 1.5 times the fastest counts as the same.
    SELECT *, is_baseline AND NOT beats_baseline AS keep_baseline
    FROM good
    QUALIFY coalesce(median_us <= 1.5 * min(median_us) OVER (PARTITION BY dataset, budget), true)
), picks AS (
    FROM cheap
    QUALIFY row_number() OVER (
        PARTITION BY dataset, budget ORDER BY members, basis_recall DESC, retriever
    ) = 1
)
SELECT
    dataset, budget, retriever, megabytes, keep_baseline, advice_basis,
    if(keep_baseline, NULL, fallback) AS fallback,
    retriever || ' is what an earlier release advised. Run again to decide by today''s rules.' AS reason
FROM picks JOIN datasets USING (dataset);

-- The first release had no baseline. It gets the default one, or else its first retriever, and no verdicts.
UPDATE datasets SET baseline = (
    SELECT first(retriever ORDER BY retriever != 'MostPopular', position)
    FROM retrievers WHERE retrievers.dataset = datasets.dataset
)
WHERE baseline IS NULL;

INSERT INTO with_fallback BY NAME
WITH by_segment AS (
    SELECT dataset, retriever, budget, segment, users, value AS recall
    FROM metrics JOIN segments USING (dataset, segment) ANTI JOIN with_fallback USING (dataset)
    WHERE metric = 'recall'
), figures AS (
    FROM by_segment
    UNION ALL
    SELECT dataset, retriever, budget, 'everyone', sum(users), weighted_avg(recall, users)
    FROM by_segment WHERE segment IN ('all', 'cold') GROUP BY ALL
)
SELECT
    own.*, baseline, theirs.recall AS baseline_recall, own.recall - theirs.recall AS delta,
    'unclear' AS verdict, 1 AS folds, false AS collapsed, false AS fails_gate
FROM figures AS own
JOIN datasets USING (dataset)
JOIN figures AS theirs USING (dataset, budget, segment)
WHERE theirs.retriever = baseline;

INSERT INTO comparisons BY NAME
SELECT
    versus.* RENAME (baseline AS other, recall AS value, baseline_recall AS other_value),
    if(ranker_top IS NULL, 'with_fallback', 'ranked') AS variant, 'recall' AS metric,
    segment NOT IN ('head', 'tail', 'new') AS of_users
FROM with_fallback AS versus JOIN datasets USING (dataset) SEMI JOIN outdated USING (dataset);

UPDATE advice SET
    incumbent = other, baseline = other, keep_baseline = advice.retriever = other,
    recall_everyone = if(keep_baseline, other_value, value),
    recall = (
        SELECT recall FROM with_fallback AS judged
        WHERE (judged.dataset, judged.retriever, judged.budget, judged.segment)
            = (advice.dataset, advice.retriever, advice.budget, 'all')
    )
FROM comparisons AS versus
WHERE advice.incumbent IS NULL AND versus.segment = 'everyone'
    AND (versus.dataset, versus.retriever, versus.budget) = (advice.dataset, advice.retriever, advice.budget);

UPDATE advice SET recall = judged.recall
FROM main.recall AS judged SEMI JOIN outdated USING (dataset)
WHERE (judged.dataset, judged.retriever, judged.budget) = (advice.dataset, advice.retriever, advice.budget);

INSERT INTO options BY NAME
SELECT
    dataset, retriever, budget, basis_recall, recall, coverage, shortlist.members, fallback, megabytes,
    coalesce(top_recall, basis_recall) AS basis
FROM earlier.shortlist
JOIN main.recall USING (dataset, retriever, budget)
LEFT JOIN costs USING (dataset, retriever, budget);

UPDATE notes SET
    code = if(note LIKE '%no advice%', 'no_advice', 'earlier_release'),
    severity = if(note LIKE 'Warning: %', 'warning', 'info'),
    budgets = []
WHERE code IS NULL;

INSERT INTO notes
SELECT
    dataset, -1, 'Warning: this data is synthetic, and says nothing about real users.',
    'synthetic', 'caution', []
FROM datasets SEMI JOIN outdated USING (dataset)
WHERE synthetic;

-- They knew only the placement 'user'.
UPDATE folds SET requests = judged_users + cold_users WHERE requests IS NULL;
UPDATE datasets
SET requests = judged_users + cold_users,
    allow_repeats = split_params LIKE '%"allow_repeats": true%'
WHERE requests IS NULL;
