-- What to ship at each budget: the cheapest within the caps that is as good as the best.
CREATE VIEW machine.advice AS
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
    FROM shortlist
    FULL JOIN (FROM with_fallback WHERE segment = 'everyone') AS versus
        USING (dataset, retriever, budget)
    LEFT JOIN costs USING (dataset, retriever, budget)
    LEFT JOIN deltas USING (dataset, retriever, budget)
    LEFT JOIN (FROM ranked_deltas WHERE metric = 'recall') AS at_top USING (dataset, retriever, budget)
    LEFT JOIN machine.end_to_end USING (dataset, retriever, budget)
    JOIN datasets USING (dataset)
), options AS (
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
    FROM options AS merged
    WHERE is_baseline OR NOT EXISTS (
        FROM options AS single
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
    dataset, budget, retriever,
    coalesce(recall.recall, judged.recall)
        AS recall, -- Its recall on held-out rows, for the judged users.
    advice_basis,
    best, -- The retriever with the highest basis_recall of those that could be advised.
    gap, median_us, megabytes,
    if(keep_baseline, NULL, fallback) AS fallback,
    datasets.baseline,
    keep_baseline -- Whether the advice is to change nothing.
FROM picks
JOIN datasets USING (dataset)
LEFT JOIN main.recall USING (dataset, retriever, budget)
LEFT JOIN (FROM versus_baseline WHERE segment = 'all') AS judged USING (dataset, retriever, budget)
ORDER BY dataset, budget;

-- machine.advice without the times. It is the one thing in this schema that timings can change.
CREATE VIEW advice AS
SELECT * EXCLUDE (median_us) FROM machine.advice;
