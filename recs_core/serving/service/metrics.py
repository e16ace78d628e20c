"""The service's Prometheus metrics. With several workers, they are added up over all."""

import hashlib
import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from recs_core.serving.service.live import LiveRetriever

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_APP = "recs_app"
_BUCKETS = (5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 1)


class Metrics(Collector):
    def __init__(self, live: LiveRetriever) -> None:
        self._live = live
        self._app = hashlib.sha256(bytes(live.folder)).hexdigest()[:12]
        own = CollectorRegistry()
        seconds = Histogram(
            "recs_request_seconds",
            "The time to answer a request.",
            [_APP],
            buckets=_BUCKETS,
            registry=own,
        )

        def counter(name: str, meaning: str) -> Counter:
            return Counter(name, meaning, [_APP], registry=own).labels(self._app)

        self.seconds = seconds.labels(self._app)
        self.fallbacks = counter("recs_fallbacks", "Requests for an unknown user.")
        self.events = counter("recs_events", "Events that were accepted.")
        self.state_failures = counter("recs_state_failures", "Requests that found the store down.")
        self.records_lost = counter("recs_records_lost", "Answers that could not be recorded.")
        self.state_is_up = True
        self._refusals = Counter(
            "recs_refusals", "Requests refused.", [_APP, "status"], registry=own
        )
        self._counts = MultiProcessCollector(None) if SHARED_FOLDER in os.environ else own  # type: ignore[no-untyped-call]

    def count_refusal(self, status: int) -> None:
        self._refusals.labels(self._app, status).inc()

    def _own_counts(self) -> Iterator[Metric]:
        """A shared folder also holds the counts of the host, and of any other app of ours."""
        for metric in self._counts.collect():
            metric.samples = [
                each._replace(labels={k: v for k, v in each.labels.items() if k != _APP})
                for each in metric.samples
                if each.labels.get(_APP) == self._app
            ]
            if metric.samples:
                yield metric

    def collect(self) -> Iterator[Metric]:
        yield from self._own_counts()
        failed = bool(self._live.problem)
        yield GaugeMetricFamily("recs_reload_failed", "1 if the newest export is refused.", failed)
        yield GaugeMetricFamily("recs_state_up", "1 if events can be kept.", self.state_is_up)
        if stock := self._live.stock:
            meaning = "1 if the file of unavailable items is refused."
            yield GaugeMetricFamily("recs_unavailable_failed", meaning, bool(stock.problem))
        if retriever := self._live.current:
            info = GaugeMetricFamily(
                "recs_version_info", "What is served.", labels=["version", "retriever"]
            )
            info.add_metric([str(retriever.version), retriever.name], 1)
            yield info
            if until := retriever.data_until:
                yield GaugeMetricFamily(
                    "recs_data_until_seconds", "Its newest row.", until.timestamp()
                )

    def text(self) -> bytes:
        return generate_latest(self)
