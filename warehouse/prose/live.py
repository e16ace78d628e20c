"""Did it work? The live tables, in sentences."""

from duckdb import DuckDBPyConnection

from recs_core.comparison.verdicts import LOSES, PAYS, UNCLEAR
from recs_core.live.trials import Outcome, TrialMethod
from recs_core.notes import with_interval
from warehouse.prose.grids import Row, percent
from warehouse.storage.database import named_query, rows

_WEEKS = "FROM live_week WHERE dataset = $dataset AND ci_low IS NOT NULL ORDER BY lists DESC"
_ANSWERS = {
    PAYS: ("Yes", "beats"),
    LOSES: ("No", "loses to"),
    UNCLEAR: ("Not clear", "is not shown to differ from"),
}


def did_it_work(db: DuckDBPyConnection, dataset: str) -> list[str]:
    """A paragraph on each recent trial, and one on each retriever that was lately served."""
    return [
        *map(_trial, named_query(db, "latest_trials", dataset)),
        *map(_week, rows(db, _WEEKS, dataset=dataset)),
    ]


def in_short(db: DuckDBPyConnection, dataset: str) -> str:
    """The answer alone, for a table."""
    for row in named_query(db, "latest_trials", dataset):
        if row["ci_low"] is None:
            return f"Too early to say for {row['challenger']}."
        answer, finding = _ANSWERS[row["verdict"]]
        return f"{answer}: {row['challenger']} {finding} {row['incumbent']}."
    for row in rows(db, _WEEKS, dataset=dataset):
        promise = ", clearly under its promise" if row["dropped"] else ""
        return f"No trial yet. It held {percent(row['recall'])} of choices{promise}."
    return "Not measured."


def _trial(row: Row) -> str:
    challenger, incumbent = row["challenger"], row["incumbent"]
    if challenger == incumbent:
        challenger, incumbent = f"the challenger ({challenger})", "the incumbent"
    kind = "a split trial" if row["method"] == TrialMethod.SPLIT else "an interleaved trial"
    if row["ci_low"] is None:
        begun = f"Too early to say: {kind} of {challenger} against {incumbent} has too few lists."
        return " ".join(filter(None, [begun, _next(row, challenger)]))
    answer, finding = _ANSWERS[row["verdict"]]
    change = with_interval(row["estimate"], row["ci_low"], row["ci_high"])
    theirs = row["incumbent_hits"]
    text = (
        f"{answer}: in {kind} with {row['users']:,} users, {challenger} {finding} {incumbent}. "
        f"A user chose about {theirs + row['estimate']:.3f} items from {challenger} and "
        f"{theirs:.3f} from {incumbent}, a difference of {change}."
    )
    if row["method"] == TrialMethod.INTERLEAVE:
        text += " That shows which list users prefer, and not how much more they buy."
    return " ".join(filter(None, [text, _totals(row), _next(row, challenger)]))


def _totals(row: Row) -> str:
    changes = [
        f"{what} {with_interval(*(row[f'{of}_{end}'] for end in ('delta', 'ci_low', 'ci_high')))}"
        for of, what in (("rows", "a user's rows change by"), ("weight", "their weight by"))
        if row[f"{of}_delta"] is not None
    ]
    return f"Recommended or not, {', and '.join(changes)}." if changes else ""


def _next(row: Row, challenger: str) -> str:
    if row["outcome"] in (Outcome.PROMOTED, Outcome.WITHDRAWN):
        return f"{challenger} was {row['outcome']}, since {row['reason']}."
    if row["ci_low"] is None or row["verdict"] in (PAYS, LOSES):
        return ""
    if not row["arms_fit"]:
        return "The arms do not have the sizes that they should, so there is no verdict."
    if not (days := row["days_needed"]):
        return "If that difference holds, even a year is unlikely to give a verdict."
    return f"If that difference holds, a verdict needs about {days} more day{'s' * (days > 1)}."


def _week(row: Row) -> str:
    text = (
        f"From {row['since']} to {row['until']}, the lists of {row['retriever']} held "
        f"{percent(row['recall'])} of what {row['users']:,} users went on to choose, with a 95% "
        f"interval from {percent(row['ci_low'])} to {percent(row['ci_high'])}."
    )
    if row["backtest_recall"] is None:
        return text
    promise = percent(row["backtest_recall"])
    if row["dropped"]:
        return f"{text} That is clearly under the {promise} that its backtest promised."
    text = f"{text} Its backtest promised {promise}."
    if row["ci_low"] > row["backtest_recall"]:
        text += " Live figures can be higher, since people choose more of what they are shown."
    return text
