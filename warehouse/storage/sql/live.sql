-- What the served lists held of their users' later rows, for each day and version.
CREATE TABLE live_recall (
    dataset VARCHAR,
    day DATE, -- When the lists were served, in the dataset's time zone.
    version VARCHAR, -- The version, as the service reports it.
    retriever VARCHAR,
    lists BIGINT, -- The lists for a user or a session whose window has closed.
    requests BIGINT, -- Those of them that have a row in their window.
    users BIGINT, -- The distinct users of those requests.
    recall DOUBLE, -- The share of the items of those rows that the list held, averaged over the requests.
    ci_low DOUBLE,
    ci_high DOUBLE,
    backtest_recall DOUBLE, -- What the backtest promised for the same window and length of list.
    backtest_error DOUBLE, -- Its standard error.
    dropped BOOLEAN -- Whether recall is clearly, and by over a fifth, under that promise.
);

-- The same for each retriever, over the latest seven days that have such lists.
CREATE TABLE live_week (
    dataset VARCHAR,
    retriever VARCHAR,
    since DATE, -- The first of its days.
    until DATE, -- The last.
    lists BIGINT,
    requests BIGINT, -- The lists that have a row in their window.
    users BIGINT, -- The distinct users of those requests.
    recall DOUBLE, -- The live recall.
    ci_low DOUBLE,
    ci_high DOUBLE,
    backtest_recall DOUBLE,
    backtest_error DOUBLE,
    dropped BOOLEAN
);

-- Each live trial. Its intervals are confidence sequences, which may be looked at every day.
CREATE TABLE live_trials (
    dataset VARCHAR,
    trial VARCHAR, -- The trial's id, as in the records.
    method VARCHAR, -- 'split' or 'interleave'.
    incumbent VARCHAR, -- The retriever that was in service.
    challenger VARCHAR, -- The one that was tried against it.
    share DOUBLE, -- The share of the users who should meet the challenger.
    since TIMESTAMP, -- When its first list was served, in UTC.
    until TIMESTAMP, -- When the last list that counts so far was served.
    users BIGINT, -- The users behind the estimate.
    treated_users BIGINT, -- Those who met the challenger.
    arms_fit BOOLEAN, -- Whether their number fits the share. If not, there is no verdict.
    incumbent_hits DOUBLE, -- The incumbent's hits for each user.
    estimate DOUBLE, -- The challenger's hits for each user, minus the incumbent's.
    ci_low DOUBLE,
    ci_high DOUBLE,
    verdict VARCHAR, -- 'pays', 'loses' or 'unclear', for the challenger.
    days_needed INTEGER, -- Until a verdict, if the estimate holds. It is null for over a year.
    rows_delta DOUBLE, -- In a split, the difference in all of a user's rows, recommended or not.
    rows_ci_low DOUBLE, -- The lower end of its interval.
    rows_ci_high DOUBLE, -- The upper end.
    weight_delta DOUBLE, -- The same for the weight of those rows, such as revenue.
    weight_ci_low DOUBLE, -- The lower end of its interval.
    weight_ci_high DOUBLE -- The upper end.
);

-- One row for each time that a release began or ended a trial.
CREATE TABLE history.trials (
    run_id VARCHAR,
    dataset VARCHAR,
    recorded_at TIMESTAMP,
    trial VARCHAR,
    method VARCHAR, -- 'split' or 'interleave'.
    incumbent VARCHAR, -- The retriever that was in service.
    challenger VARCHAR,
    outcome VARCHAR, -- 'open', 'promoted' or 'withdrawn'.
    reason VARCHAR -- Why it ended.
);
