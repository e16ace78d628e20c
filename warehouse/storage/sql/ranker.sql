-- These tables are empty for a dataset without a ranker.

-- The first ranker_top items of each ranked retriever's candidates, before and after the ranker.
CREATE TABLE ranked (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    segment VARCHAR,
    metric VARCHAR, -- 'recall', 'ndcg', 'precision' or 'hit_rate'.
    unranked DOUBLE, -- The metric in the retriever's own order.
    ranked DOUBLE, -- The metric in the ranker's order.
    ceiling DOUBLE -- For 'recall', that of all the candidates.
);

-- After the ranker, for the judged users: each retriever against the baseline, and each merge against the best ranked generator.
CREATE TABLE ranked_deltas (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    metric VARCHAR, -- 'recall' or 'ndcg'.
    baseline VARCHAR,
    delta DOUBLE, -- The metric of the top list, minus the baseline's.
    ci_low DOUBLE,
    ci_high DOUBLE,
    verdict VARCHAR, -- 'pays', 'loses' or 'unclear', after Holm's correction over the metric's rows.
    p_value DOUBLE,
    folds_won INTEGER,
    ceiling_delta DOUBLE, -- Candidate recall minus the baseline's.
    share DOUBLE, -- For 'recall', delta over a positive ceiling_delta: how much of it reaches the top.
    best_single VARCHAR, -- The ranked generator that is best by this metric. It is null for a generator.
    delta_vs_best_single DOUBLE, -- delta, against best_single.
    ci_low_vs_best_single DOUBLE,
    ci_high_vs_best_single DOUBLE,
    verdict_vs_best_single VARCHAR,
    p_value_vs_best_single DOUBLE,
    folds_won_vs_best_single INTEGER,
    ceiling_delta_vs_best_single DOUBLE, -- ceiling_delta, against best_single.
    share_vs_best_single DOUBLE -- share, against best_single.
);

-- For each ranked retriever, the smallest budget whose top list no larger budget clearly beats.
CREATE TABLE ranked_budgets (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    ranked DOUBLE, -- The recall of the top list at that budget, for the judged users.
    delta DOUBLE, -- What the largest budget adds to that.
    ci_low DOUBLE,
    ci_high DOUBLE
);

-- The features that each retriever's ranker goes by.
CREATE TABLE ranker_features (
    dataset VARCHAR,
    fold INTEGER,
    retriever VARCHAR,
    feature VARCHAR, -- The feature's name.
    importance DOUBLE -- Its share of the gain of all the trees' splits.
);

-- The time of one user's request through the retriever and its ranker, in every run.
CREATE TABLE machine.ranked_latency AS FROM machine.latency;

-- machine.current_latency, with the time of both stages for a retriever that is ranked.
CREATE VIEW machine.end_to_end AS
SELECT
    dataset, retriever, budget,
    coalesce(both_stages.median_us, first_stage.median_us) AS median_us,
    coalesce(both_stages.p95_us, first_stage.p95_us) AS p95_us,
    first_stage.median_us AS first_stage_us, -- The median time without the ranker.
    both_stages.median_us IS NOT NULL AS with_ranker -- If not, all times are the first stage's.
FROM machine.current_latency AS first_stage
LEFT JOIN machine.ranked_latency AS both_stages USING (run_id, dataset, retriever, budget);
