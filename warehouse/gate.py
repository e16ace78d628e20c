"""The gate's ruling on published results, with the evidence as Markdown."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from recs_core.comparison.verdicts import LEAST_USERS
from recs_core.data.segment_names import EVERYONE
from recs_core.decision.evidence import Comparison, Evidence
from recs_core.decision.gate import Gate
from recs_core.decision.record import NOTHING_PASSES
from recs_core.decision.sufficiency import MIN_USERS
from recs_core.errors import InputError, unknown
from recs_core.experiment.benchmarked import ADVICE
from recs_core.notes import listed
from recs_core.retriever.recipe import Variant
from warehouse.prose.advice import Advice
from warehouse.prose.grids import MISSING, Row, from_records, markdown, number
from warehouse.prose.plain_text import escape_markdown
from warehouse.storage import history
from warehouse.storage.circumstances import circumstances
from warehouse.storage.database import connect, named_query, rows
from warehouse.storage.folder import Folder
from warehouse.storage.publications import Publication

_NEXT_STEPS = (
    "You can gate only the budget that you ship with --budget, or another retriever with "
    "--retriever. The report lists the others under “Why not another retriever?”."
)


class Ruling(NamedTuple):
    faults: list[str]
    markdown: str

    @property
    def passed(self) -> bool:
        return not self.faults


class _Subject(NamedTuple):
    """What is gated at one budget."""

    name: str
    fallback: str | None
    budget: int
    gate: Gate


def gate(
    folder: Folder,
    publication: Publication,
    retriever: str | None,
    budget: int | None,
    incumbents: Mapping[int, str] | None,
    with_fallback: bool = False,
) -> Ruling:
    """For the advice unless a `retriever` is named, and at every budget unless one is.

    Without `incumbents`, they are those that the advice was decided against.
    """
    dataset = publication.dataset
    with connect(folder) as db:
        advice = Advice.read(db, dataset)
        options = _frame(rows(db, "FROM options WHERE dataset = $dataset", dataset=dataset))
        is_named = retriever in options["retriever"]
        variant = Variant.PLAIN if is_named and not with_fallback else Variant.WITH_FALLBACK
        if advice.about["ranker_top"]:
            variant = Variant.RANKED
        comparisons = _frame(named_query(db, "gate_comparisons", dataset, variant=variant.value))
    if not is_named and retriever not in (None, ADVICE):
        raise unknown("retriever", str(retriever), options["retriever"].unique(maintain_order=True))
    if budget not in (None, *(budgets := sorted(set(options["budget"])))):
        raise unknown("budget", str(budget), map(str, budgets))
    if budget:
        advice = advice.only(budget)
        budgets = [budget]

    if incumbents is None:
        incumbents = {cell["budget"]: cell["incumbent"] for cell in advice.cells}
    settings = advice.settings
    known = circumstances(
        history.records(folder, dataset), publication.key, settings.baseline, incumbents
    )
    if settings.max_latency_us and not known.latencies_us:
        raise InputError("`max_latency_us` needs timings. Run again without --no-timing.")

    def subject(name: str, n: int) -> _Subject:
        fallback = options.filter(retriever=name, budget=n)["fallback"].item()
        own = Gate(Evidence.at(n, comparisons, options, known), settings)
        return _Subject(name, None if variant == Variant.PLAIN else fallback, n, own)

    if is_named:
        return _ruling(advice, str(retriever), [subject(str(retriever), n) for n in budgets], [])
    unmet = [note.text for note in advice.gaps() if note.code == NOTHING_PASSES]
    if not advice.cells and not unmet:
        raise InputError(" ".join(["there is no advice to gate.", *map(str, advice.gaps())]))
    subjects = [subject(cell["retriever"], cell["budget"]) for cell in advice.cells]
    return _ruling(advice, "the advice", subjects, unmet)


def _frame(records: Sequence[Row]) -> pl.DataFrame:
    return pl.DataFrame(records, infer_schema_length=None)


def _ruling(advice: Advice, label: str, subjects: Sequence[_Subject], unmet: list[str]) -> Ruling:
    faults = [text[0].upper() + text[1:] for text in unmet]
    records = list[Row]()
    for subject in subjects:
        name, n = subject.name, subject.budget
        _require_evidence(subject)
        faults += [f"At N = {n}, {name} {fault}." for fault in subject.gate.faults(name)]
        records += _records(subject, advice.figure, all_segments=len(subjects) == 1)

    others = dict.fromkeys(name for each in subjects for name in each.gate.references)
    against = listed(others or [advice.about["baseline"]])
    verdict = "fails" if faults else "passes"
    title = f"The gate {verdict}: {label} against {against} on {advice.about['dataset']}"
    parts = [
        f"**{escape_markdown(title)}**",
        "\n".join(f"- {escape_markdown(fault)}" for fault in faults),
        markdown(from_records(records)) if records else "",
        escape_markdown(_legend(advice, len(subjects) == 1)),
        escape_markdown(_NEXT_STEPS) if faults else "",
    ]
    return Ruling(faults, "\n\n".join(filter(None, parts)))


def _require_evidence(subject: _Subject) -> None:
    evidence, name = subject.gate.evidence, subject.name
    if name not in evidence.options:
        raise InputError(
            f"the gate goes by the top list, and {name} was not ranked. Add it to `retrievers` "
            "under [ranker], and run again."
        )
    if (users := evidence.overall(name, name).users) < MIN_USERS:
        raise InputError(
            f"only {users} users have held-out rows, and the gate takes {MIN_USERS}: with fewer, "
            "it would pass almost anything."
        )


def _records(subject: _Subject, figure: str, all_segments: bool) -> list[Row]:
    """The rows for everyone and those that fail are always shown."""
    name, fallback, n, own = subject
    others = [other for other in own.references if other != name] or [name]
    return [
        {
            "retriever": f"{name} (cold users: {fallback})" if fallback else name,
            "against": other,
            "N": str(n),
            "segment": row.segment,
            "users": f"{row.users:,}",
            figure: number(row.value),
            "theirs": number(row.other_value),
            "difference (95%)": str(row),
            "folds won": f"{row.folds_won} of {row.folds}" if row.folds > 1 else MISSING,
            "gate": _result(row),
        }
        for other in others
        for row in own.evidence.comparisons[name, other].values()
        if row.fails_gate or row.segment == EVERYONE or (all_segments and row.users >= LEAST_USERS)
    ]


def _result(row: Comparison) -> str:
    if row.fails_gate:
        return "FAILS"
    return "ok, but behind" if (row.ci_high or 0) < 0 else "ok"


def _legend(advice: Advice, shows_all: bool) -> str:
    caps = advice.settings.describe_caps()
    limits = f" The caps are {caps}." if caps else ""
    more = "" if shows_all else " --budget N shows every segment of ten users or more."
    groups = "The segment all is the users with a history, and everyone adds the cold ones."
    if advice.has_context:
        groups = "The segment guests is the requests without a known user."
    return (
        f"Recall is on held-out rows.{advice.basis()} A group of users fails if it is clearly "
        f"worse off, by more than {100 * advice.about['margin']:g}%. That allows for the number "
        f"of comparisons, and the intervals do not. {groups} The segments head, tail and new are "
        f"popular, other and new items, and decide nothing.{limits}{more}"
    )
