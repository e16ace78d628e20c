-- Schema main is deterministic. The comment above a table and those after its columns become its
-- COMMENTs; a column without one takes the first that was given for that name.

-- One row a dataset: what was read, and how it was split.
CREATE TABLE datasets (
    dataset VARCHAR, -- The dataset's name.
    split VARCHAR, -- The kind of split, or 'given' for the user's own held-out file.
    split_params VARCHAR, -- The split's settings, as JSON.
    fingerprint VARCHAR, -- A hash of the cleaned rows, whatever their order or file format.
    synthetic BOOLEAN, -- Whether the data is generated.
    rows_read BIGINT, -- Rows in the input.
    rows_dropped BIGINT, -- Rows dropped in cleaning, and train rows under a minimum count.
    dropped VARCHAR, -- The dropped rows by reason, as JSON.
    train_rows BIGINT, -- Rows that the generators were fitted on; in a backtest, the latest fold's.
    held_out_rows BIGINT, -- Rows held out. In a backtest, this and the counts of users add up the folds.
    capped_rows BIGINT, -- Rows on neither side, because of a cap on history.
    repeat_rows BIGINT, -- Rows removed from held-out because the user has the item in train.
    judged_users BIGINT, -- Users with train rows and a held-out item; with a context, all users and guests who make a request.
    cold_users BIGINT, -- Users with held-out rows only.
    unjudged_users BIGINT, -- Users who are cold, have no held-out row, or are outside the sample.
    unjudged_rows BIGINT, -- The held-out rows of unjudged users.
    items BIGINT, -- The size of the catalogue: the items with a train row, and any others of the item table.
    future_share DOUBLE, -- For the average held-out row, the share of train rows that are later.
    detectable_delta DOUBLE, -- The smallest true delta that a typical paired test here finds 4 times in 5.
    advice_basis VARCHAR, -- The rows behind the advice: 'validation' or 'held-out'.
    metric VARCHAR DEFAULT 'recall', -- What the advice and the gate go by.
    margin DOUBLE, -- The share of the best recall that the advice may give up.
    min_coverage DOUBLE, -- The coverage below which a retriever is not advised.
    target_recall DOUBLE, -- The recall that the smallest sufficient budget must reach.
    baseline VARCHAR, -- The retriever in production, which the advice must be shown to beat.
    max_latency_us DOUBLE, -- The cap on a request's median time, if there is one.
    max_megabytes DOUBLE, -- The cap on a retriever's size, if there is one.
    folds INTEGER DEFAULT 1, -- How many folds the figures are over.
    fold_luck DOUBLE, -- In a backtest, how many times more the folds differ than their users' noise explains.
    ranker_top INTEGER, -- With a ranker, the length of the list that the advice goes by.
    placement VARCHAR DEFAULT 'user', -- Where the list is shown: 'user', 'session', 'basket' or 'item'.
    requests BIGINT, -- The requests of all folds. Under the placement 'user', each judged or cold user makes one.
    anonymous_requests BIGINT DEFAULT 0, -- Those whose rows have no user id.
    allow_repeats BOOLEAN -- Whether a user's own items may be offered, and count as hits.
);

-- A backtest's folds. Any other split is one fold.
CREATE TABLE folds (
    dataset VARCHAR,
    fold INTEGER, -- 1 is the latest.
    cut TIMESTAMP, -- The first held-out moment, in UTC, if that is the same for all users.
    until TIMESTAMP, -- The end of the horizon; null if all that follows the cut is held out.
    train_rows BIGINT, -- Rows that this fold's generators were fitted on.
    held_out_rows BIGINT, -- Rows that it holds out.
    judged_users BIGINT,
    cold_users BIGINT,
    requests BIGINT
);

-- What a reader of the results should know: what was dropped, left out or limited.
CREATE TABLE notes (
    dataset VARCHAR,
    position BIGINT, -- The order in which to show the rows.
    note VARCHAR, -- The note.
    code VARCHAR, -- What kind of note it is, such as 'no_advice'.
    severity VARCHAR, -- 'info', 'caution' or 'warning'. Only a warning raises an alert.
    budgets INTEGER[] -- The budgets that it is about; empty if it is about all.
);

-- The catalogue.
CREATE TABLE items (
    dataset VARCHAR,
    item_id VARCHAR, -- The item's id, exactly as in the input.
    item_index INTEGER, -- Its place from 0, in ascending order of id, with the train items first. Ties go to the lower.
    title VARCHAR, -- Its title, if there is an item file.
    train_users BIGINT -- How many users have it in train.
);

-- The generators and merges that were benchmarked.
CREATE TABLE retrievers (
    dataset VARCHAR,
    retriever VARCHAR, -- The name of a generator or a merge.
    kind VARCHAR, -- 'single', or the method of merging.
    members VARCHAR[], -- The generators that it uses, at any budget.
    params VARCHAR, -- Its settings after any tuning or learning, as JSON.
    tuned BOOLEAN, -- Whether anything in it was tuned, learned or chosen on validation.
    position BIGINT
);

-- Candidate recall of every retriever at every budget.
CREATE TABLE recall (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER, -- N, the number of candidates a user gets.
    recall DOUBLE, -- The share of a user's held-out items among the candidates, averaged over judged users.
    ci_low DOUBLE, -- The lower end of the 95% t interval, not corrected for multiple tests.
    ci_high DOUBLE -- The upper end of that interval.
);

-- Each fold's own candidate recall. The other tables are pooled over the folds.
CREATE TABLE fold_recall (
    dataset VARCHAR,
    fold INTEGER,
    retriever VARCHAR,
    budget INTEGER,
    recall DOUBLE
);

-- Each merge against its best member, and against the best single generator.
CREATE TABLE deltas (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    recall DOUBLE,
    best_member VARCHAR, -- The member with the highest recall at this budget.
    delta DOUBLE, -- Recall minus the best member's.
    best_single VARCHAR, -- The generator with the highest recall at this budget.
    delta_vs_best_single DOUBLE, -- Recall minus the best single generator's.
    ci_low DOUBLE, -- The lower end of delta's 95% paired t interval, not corrected for multiple tests.
    ci_high DOUBLE,
    p_value DOUBLE, -- Two-sided, from the paired t test of delta.
    p_holm DOUBLE, -- p_value after Holm's correction over the dataset's merge cells.
    verdict VARCHAR, -- 'pays', 'loses' or 'unclear', against the best member.
    verdict_vs_best_single VARCHAR, -- The same, against the best single generator.
    gained DOUBLE, -- Recall from hits that the other retriever (in deltas, the best member) lacks.
    displaced DOUBLE, -- Recall from hits that only the other has. gained - displaced = delta.
    union_recall DOUBLE, -- The recall of all that the members were asked for: the merge's ceiling.
    std_error DOUBLE, -- The standard error of delta.
    ci_low_vs_best_single DOUBLE, -- ci_low, for delta_vs_best_single.
    ci_high_vs_best_single DOUBLE, -- ci_high, for delta_vs_best_single.
    p_value_vs_best_single DOUBLE, -- p_value, for delta_vs_best_single.
    p_holm_vs_best_single DOUBLE, -- p_holm, for delta_vs_best_single.
    folds_won INTEGER, -- In how many folds delta is above 0.
    folds_won_vs_best_single INTEGER -- folds_won, for delta_vs_best_single.
);

-- Every retriever against every other, paired by user.
CREATE TABLE pairs (
    dataset VARCHAR,
    budget INTEGER,
    retriever VARCHAR,
    other VARCHAR, -- The retriever that it is compared with.
    delta DOUBLE, -- Recall minus the other's.
    std_error DOUBLE,
    gained DOUBLE,
    displaced DOUBLE,
    folds_won INTEGER
);

-- Every metric of every retriever and budget, by segment.
CREATE TABLE metrics (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    segment VARCHAR, -- A group of users or of held-out items. 'all' is the judged users.
    metric VARCHAR, -- The metric's name.
    value DOUBLE -- The metric's value.
);

-- Every retriever against the baseline, in every segment, on held-out rows.
CREATE TABLE versus_baseline (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    segment VARCHAR,
    baseline VARCHAR,
    delta DOUBLE, -- Recall in the segment, minus the baseline's.
    ci_low DOUBLE,
    ci_high DOUBLE,
    verdict VARCHAR, -- 'pays', 'loses' or 'unclear', after Holm's correction over the rows of 'everyone', or over all others.
    recall DOUBLE, -- Recall in the segment.
    baseline_recall DOUBLE, -- The baseline's recall in the segment.
    p_value DOUBLE,
    users BIGINT, -- The distinct users in the segment.
    folds INTEGER, -- The folds that have any of them.
    folds_won INTEGER,
    collapsed BOOLEAN, -- For 'all' in a backtest: whether it clearly has under half of the baseline's recall in fold 1.
    fails_gate BOOLEAN -- Whether it collapsed, or a group of users is clearly worse off, by more than the margin.
);

-- versus_baseline as the advice sees it: with the fallback on both sides, and by the top list if there is a ranker.
CREATE TABLE with_fallback AS FROM versus_baseline;

-- What a retriever takes to serve, apart from time.
CREATE TABLE costs (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    members INTEGER, -- How many generators it runs at this budget.
    fallback VARCHAR, -- The generator that the advice adds for cold users, if it has nothing for them.
    cost DOUBLE, -- The counted work of a typical request, in multiplications and additions or their like.
    megabytes DOUBLE -- The size of its models, the fallback's, any ranker's and the users' train rows.
);

-- What each of a dataset's rules costs, for everyone and with the fallback.
CREATE TABLE rule_costs (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    rule VARCHAR, -- 'block', 'max_per' or 'new_items'.
    delta DOUBLE, -- Candidate recall under all the rules, minus that without this one. A cost is negative.
    ci_low DOUBLE,
    ci_high DOUBLE
);

-- The segments, and their sizes.
CREATE TABLE segments (
    dataset VARCHAR,
    segment VARCHAR,
    definition VARCHAR, -- Who or what is in it.
    users BIGINT, -- The requests that its metrics are averaged over: under the placement 'user', each user once a fold.
    held_out_rows BIGINT -- Their distinct held-out pairs in the segment.
);

-- Metrics of the first k slots of each retriever's list at the largest budget.
CREATE TABLE curves (
    dataset VARCHAR,
    retriever VARCHAR,
    k INTEGER, -- The length of the list.
    precision DOUBLE, -- Hits over k.
    recall DOUBLE,
    map_every_rank DOUBLE, -- The mean of precision over 1..k.
    mar DOUBLE, -- The mean of recall over 1..k.
    maf1 DOUBLE -- The mean of F1 over 1..k.
);

-- What each member of a merge alone supplied, summed over judged users.
CREATE TABLE attribution (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    member VARCHAR, -- A generator in the merge.
    slots BIGINT, -- All the slots that the merge filled.
    only_slots BIGINT, -- The slots whose item no other member offered.
    only_hits BIGINT, -- The hits among those.
    union_recall DOUBLE
);

-- How alike the lists of each pair of generators are.
CREATE TABLE overlap (
    dataset VARCHAR,
    budget INTEGER,
    generator VARCHAR, -- The generator's name.
    other VARCHAR,
    overlap DOUBLE, -- The share of the generator's candidates that the other also gives that user.
    jaccard DOUBLE -- The candidates that both give, over those that either gives.
);

-- Recall under other seeds and tie orders. It is empty unless `repeats` is set.
CREATE TABLE repeats (
    dataset VARCHAR,
    repeat INTEGER, -- 0 is the main split.
    retriever VARCHAR,
    budget INTEGER,
    recall DOUBLE
);

-- Five questions about merges, answered from these tables. machine.findings adds the sixth.
CREATE TABLE findings (
    dataset VARCHAR,
    number INTEGER, -- The question's number.
    topic VARCHAR, -- A short key for the question.
    question VARCHAR, -- The question.
    answer VARCHAR, -- The answer, in words.
    figures VARCHAR -- The figures behind it, as JSON.
);

-- Every setting that was tried in tuning.
CREATE TABLE trials (
    dataset VARCHAR,
    generator VARCHAR,
    trial INTEGER, -- The order of the trials, from 1.
    params VARCHAR, -- The values tried, as JSON.
    validation_recall DOUBLE, -- Recall on validation; in trials, averaged over budgets evenly in log N.
    chosen BOOLEAN, -- Whether this trial won.
    users BIGINT, -- The validation users behind validation_recall: fewer if it fell clearly behind.
    fold INTEGER DEFAULT 1
);

-- The order in which learned merges picked their members, and what each added.
CREATE TABLE selection (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    step INTEGER, -- 1 for the first member, and so on.
    member VARCHAR,
    validation_recall DOUBLE,
    gain DOUBLE, -- What this member added to validation_recall.
    fold INTEGER DEFAULT 1
);

-- What Auto is at each budget.
CREATE TABLE choices (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    choice VARCHAR, -- The retriever with the highest recall on validation.
    validation_recall DOUBLE,
    fold INTEGER DEFAULT 1
);

-- A typical judged request: the latest items that it knows, all that it wants, and top 10s.
CREATE TABLE example (
    dataset VARCHAR,
    user_id VARCHAR, -- The user's id, exactly as in the input.
    list VARCHAR, -- '(history)', '(held out)', or a retriever at the smallest budget.
    rank INTEGER, -- The place in the list, from 1.
    item_id VARCHAR,
    title VARCHAR,
    hit BOOLEAN -- Whether the item is held out for this user.
);

-- The few items that are in the most lists of each retriever, in the latest fold.
CREATE TABLE most_recommended (
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    rank INTEGER, -- Its place among those items, from 1.
    item_id VARCHAR,
    title VARCHAR,
    share DOUBLE -- The share of the judged lists that hold it.
);

-- The spread of each cell's recall over the main split and its repeats.
CREATE VIEW spread AS
SELECT
    dataset, retriever, budget,
    count(*) AS splits, -- How many splits there were.
    list_avg(list(recall ORDER BY repeat)) AS mean, -- The mean recall.
    list_stddev_samp(list(recall ORDER BY repeat)) AS std, -- Its sample standard deviation.
    min(recall) AS lowest, -- The lowest recall.
    max(recall) AS highest -- The highest recall.
FROM repeats
GROUP BY dataset, retriever, budget;

-- The k at which maf1 peaks: a principled length for the final list.
CREATE VIEW maf1_peak AS
SELECT dataset, retriever, k, maf1
FROM curves
QUALIFY row_number() OVER (PARTITION BY dataset, retriever ORDER BY maf1 DESC, k) = 1;

-- The version of this database's layout.
CREATE TABLE schema_version (
    version INTEGER -- It rises when a table or column is added.
);
