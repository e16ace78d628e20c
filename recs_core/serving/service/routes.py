"""What each route does for one folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from time import perf_counter

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from recs_core.errors import InputError
from recs_core.live.trials import Trial
from recs_core.retriever.events import Event
from recs_core.retriever.fitted import Retriever
from recs_core.serving.service.answering import answer
from recs_core.serving.service.api import EventsRequest, RetrieveRequest, openapi
from recs_core.serving.service.fresh_events import FreshEvents
from recs_core.serving.service.live import LiveRetriever
from recs_core.serving.service.live_trial import LiveTrial
from recs_core.serving.service.metrics import Metrics
from recs_core.serving.service.protocol import as_json, authorize, read_body, read_token
from recs_core.serving.service.recorder import Recorder
from recs_core.serving.state.base import StoreError

_SOON = {"Retry-After": "1"}


class Routes:
    """They answer on the event loop, since most requests take less than a change of thread."""

    def __init__(
        self, live: LiveRetriever, trial: LiveTrial, events: FreshEvents, log: Path | None
    ) -> None:
        self.live = live
        self._trial = trial
        self._events = events
        self._token = read_token()
        self._metrics = Metrics(live)
        self._recorder = log and Recorder(log, self._metrics.records_lost.inc)

    def start(self, wait: bool = False) -> None:
        """Follow the files, unless that is under way. With `wait`, first load what is there."""
        if wait:
            self.live.refresh()
            self._trial.refresh()
        self.live.watch()
        self._trial.watcher.start()

    def stop(self) -> None:
        if self._recorder:
            self._recorder.write()

    async def retrieve(self, request: Request) -> Response:
        authorize(request, self._token)
        asked = await read_body(request, RetrieveRequest)
        started = perf_counter()
        incumbent = self._current()
        events = await self._fresh_events(asked) if incumbent.placement.knows_user else ()
        try:
            given = answer(asked, events, incumbent, self._trial.against(incumbent))
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        if self._recorder:
            self._recorder.add(given.record(asked))
        response = as_json(given.body())
        self._metrics.seconds.observe(perf_counter() - started)
        if given.fallback:
            self._metrics.fallbacks.inc()
        return response

    async def take_events(self, request: Request, others: Iterable["Routes"] = ()) -> Response:
        """For this folder and any `others`. A store that several of them share gets them once."""
        authorize(request, self._token)
        events = (await read_body(request, EventsRequest)).events
        added = 0
        for store, own in {each._events: each for each in (*others, self)}.items():
            try:
                added = max(added, new := await store.add(events) if events else 0)
            except StoreError as error:
                own._metrics.state_failures.inc()
                raise HTTPException(503, f"the store is down ({error}).", _SOON) from None
            own._metrics.events.inc(new)
        return as_json({"accepted": added, "repeated": len(events) - added})

    async def health(self, _: Request) -> Response:
        retriever = self._current()
        parts = (self.live, self._trial, self.live.stock, self._recorder)
        problems = [part.problem for part in parts if part]
        on_trial = None
        if contest := self._trial.against(retriever):
            on_trial = contest.trial.model_dump(include={*Trial.model_fields})
            on_trial["version"] = contest.challenger.version
        return as_json(
            {
                "version": retriever.version,
                "retriever": retriever.name,
                "placement": retriever.placement,
                "data_until": retriever.data_until,
                "unavailable": len(retriever.unavailable),
                "trial": on_trial,
                "problem": " ".join(filter(None, problems)) or None,
            }
        )

    async def report_metrics(self, request: Request) -> Response:
        authorize(request, self._token)
        self._metrics.state_is_up = await self._events.is_up()
        return Response(await run_in_threadpool(self._metrics.text), media_type=CONTENT_TYPE_LATEST)

    def describe(self, request: Request) -> Response:
        return as_json(openapi(request.scope.get("root_path", ""), bool(self._token)))

    async def refuse(self, _: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        self._metrics.count_refusal(error.status_code)
        return as_json({"error": error.detail}, error.status_code, error.headers)

    def _current(self) -> Retriever:
        self.start()
        if not (retriever := self.live.current):
            raise HTTPException(503, self.live.problem or "it is warming up.", _SOON)
        return retriever

    async def _fresh_events(self, asked: RetrieveRequest) -> Sequence[Event]:
        if asked.visitor is None or asked.history is not None:
            return ()
        if (events := await self._events.of_user(asked.user_id, asked.session_id)) is None:
            self._metrics.state_failures.inc()
        return events or ()
