-- Every paired test. deltas, pairs, versus_baseline, with_fallback and ranked_deltas are parts of it.
CREATE TABLE comparisons (
    dataset VARCHAR,
    variant VARCHAR, -- How both retrievers ran: 'plain', 'with_fallback' or 'ranked'.
    metric VARCHAR, -- The metric that is compared.
    budget INTEGER,
    segment VARCHAR,
    of_users BOOLEAN, -- Whether the segment is a group of users, and not of items.
    retriever VARCHAR,
    other VARCHAR,
    value DOUBLE, -- The retriever's figure.
    other_value DOUBLE, -- The other's figure.
    delta DOUBLE, -- value minus other_value.
    ci_low DOUBLE,
    ci_high DOUBLE,
    lower_bound DOUBLE, -- The one-sided 95% bound of delta, which allows for the folds' luck.
    std_error DOUBLE,
    p_value DOUBLE,
    p_holm DOUBLE, -- p_value after Holm's correction over the tests of its family.
    verdict VARCHAR, -- 'pays', 'loses' or 'unclear', against the other.
    users BIGINT, -- The distinct users in the segment.
    folds INTEGER, -- The folds that have any of them.
    folds_won INTEGER,
    collapsed BOOLEAN, -- For 'all' in a backtest: whether it clearly has under half of the other's figure in fold 1.
    fails_gate BOOLEAN,
    best_of_members INTEGER, -- If the other is this merge's best member, how many members there are; otherwise 0.
    best_of_singles INTEGER -- The same, if the other is the best single generator.
);

-- All that the advice knows of each retriever apart from the comparisons, and what it made of that.
CREATE TABLE options (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    reason VARCHAR, -- Why it is advised, or why not. It is null if it was not in the running.
    basis DOUBLE, -- The figure that orders the retrievers which may be advised, on the rows of advice_basis.
    basis_recall DOUBLE, -- Candidate recall for everyone, with any fallback, on the rows of advice_basis.
    recall DOUBLE,
    coverage DOUBLE, -- The share of the catalogue that appears in any list.
    filler_share DOUBLE, -- The share of its lists that no generator had a score for.
    members INTEGER, -- How many generators it runs at this budget.
    fallback VARCHAR,
    cost DOUBLE,
    megabytes DOUBLE,
    choice VARCHAR, -- The retriever that it is another name for, as Auto is.
    is_generator BOOLEAN, -- Whether it is a generator, and not a merge.
    is_imported BOOLEAN -- Whether it uses imported lists.
);

-- What to ship at each budget. Timings change it only through max_latency_us.
CREATE TABLE advice (
    dataset VARCHAR,
    budget INTEGER,
    retriever VARCHAR,
    fallback VARCHAR,
    incumbent VARCHAR, -- The retriever that was in service at this budget, or else the baseline.
    baseline VARCHAR,
    keep_baseline BOOLEAN, -- Whether the retriever is the baseline.
    recall DOUBLE, -- Its candidate recall on held-out rows, for the judged users.
    recall_everyone DOUBLE, -- Its recall for everyone, with the fallback and after any ranker.
    cost DOUBLE,
    megabytes DOUBLE,
    advice_basis VARCHAR,
    reason VARCHAR, -- Why it is advised.
    passed_over VARCHAR -- If another retriever did better on held-out rows, why that one is not advised.
);

-- The advice, beside the latest timings.
CREATE VIEW machine.advice AS
SELECT advice.*, median_us
FROM main.advice LEFT JOIN machine.end_to_end USING (dataset, retriever, budget)
ORDER BY dataset, budget;

-- The comparisons that the advice goes by.
CREATE VIEW advice_comparisons AS
SELECT comparisons.*
FROM comparisons JOIN datasets USING (dataset, metric)
WHERE variant = if(ranker_top IS NULL, 'with_fallback', 'ranked');

-- The smallest budget at which a basis_recall reaches target_recall; no row if none does.
CREATE VIEW target_budget AS
SELECT dataset, target_recall, budget, retriever, recall, advice_basis, basis_recall
FROM options JOIN datasets USING (dataset)
WHERE choice IS NULL AND basis_recall >= target_recall AND coverage >= min_coverage
QUALIFY row_number() OVER (PARTITION BY dataset ORDER BY budget, basis_recall DESC, retriever) = 1;
