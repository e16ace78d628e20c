"""What the history adds to a decision: the latest timings, and what the baseline used to reach."""

from collections.abc import Mapping, Sequence

from recs_core.decision.evidence import Circumstances
from warehouse.storage.history import Record


def circumstances(
    records: Sequence[Record], results_key: str, baseline: str, incumbents: Mapping[int, str]
) -> Circumstances:
    """The `records` are one dataset's, oldest first."""
    return Circumstances(
        incumbents, _latencies(records, results_key), _changes(records, results_key, baseline)
    )


def _latencies(records: Sequence[Record], results_key: str) -> dict[tuple[str, int], float]:
    """A retriever that is ranked has the time of both stages."""
    timed = [each for each in records if (each.kind, each.results_key) == ("timings", results_key)]
    tables = timed[-1].tables if timed else {}
    rows = [*tables.get("machine.latency", []), *tables.get("machine.ranked_latency", [])]
    return {(row["retriever"], row["budget"]): row["median_us"] for row in rows}


def _changes(
    records: Sequence[Record], results_key: str, retriever: str
) -> dict[int, tuple[float, float]]:
    """Its recall in the last other results on the same rows and eligible items, and in these."""
    results = [each for each in records if each.has_results]
    own = [each for each in results if each.results_key == results_key]
    if not own:
        return {}
    before: dict[int, float] = {}
    for record in results:
        if record.results_key != results_key and _split(record) == _split(own[-1]):
            before |= _recall(record, retriever)
    return {n: (before[n], now) for n, now in _recall(own[-1], retriever).items() if n in before}


def _split(record: Record) -> str:
    return str(record.tables["history.publications"][0]["split_fingerprint"])


def _recall(record: Record, retriever: str) -> dict[int, float]:
    rows = record.tables["history.recall"]
    return {row["budget"]: row["recall"] for row in rows if row["retriever"] == retriever}
