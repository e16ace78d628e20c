"""What each route does for one folder."""

from collections.abc import Iterable, Sequence
from time import perf_counter

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from recs_core.errors import InputError
from recs_core.retriever.events import Event
from recs_core.retriever.fitted import Retriever
from recs_core.serving.service.api import EventsRequest, RetrieveRequest, openapi
from recs_core.serving.service.fresh_events import FreshEvents
from recs_core.serving.service.live import LiveRetriever
from recs_core.serving.service.metrics import Metrics
from recs_core.serving.service.protocol import as_json, authorize, read_body, read_token
from recs_core.serving.state.base import StoreError

_SOON = {"Retry-After": "1"}


class Routes:
    """They answer on the event loop, since most requests take less than a change of thread."""

    def __init__(self, live: LiveRetriever, events: FreshEvents) -> None:
        self.live = live
        self._events = events
        self._token = read_token()
        self._metrics = Metrics(live)

    async def retrieve(self, request: Request) -> Response:
        authorize(request, self._token)
        asked = await read_body(request, RetrieveRequest)
        started = perf_counter()
        retriever = self._current()
        events = await self._fresh_events(asked) if retriever.placement.knows_user else ()
        try:
            found = retriever.retrieve(**asked.__dict__, events=events)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        answer = as_json(
            {
                "item_ids": found.item_ids,
                "scores": found.scores.tolist(),
                "fallback": found.fallback,
                "version": retriever.version,
            }
        )
        self._metrics.seconds.observe(perf_counter() - started)
        if found.fallback:
            self._metrics.fallbacks.inc()
        return answer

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
        retriever, stock = self._current(), self.live.stock
        problems = [self.live.problem, stock.problem if stock else None]
        return as_json(
            {
                "version": retriever.version,
                "retriever": retriever.name,
                "placement": retriever.placement,
                "data_until": retriever.data_until,
                "unavailable": len(retriever.unavailable),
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
        self.live.watch()
        if not (retriever := self.live.current):
            raise HTTPException(503, self.live.problem or "it is warming up.", _SOON)
        return retriever

    async def _fresh_events(self, asked: RetrieveRequest) -> Sequence[Event]:
        if asked.user_id is None or asked.history is not None:
            return ()
        if (events := await self._events.of_user(asked.user_id)) is None:
            self._metrics.state_failures.inc()
        return events or ()
