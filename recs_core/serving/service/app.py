"""Folders' retrievers over HTTP, as an ASGI app."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from recs_core.errors import InputError
from recs_core.live.trials import TrialMethod
from recs_core.serving.service.fresh_events import FreshEvents
from recs_core.serving.service.live import LiveRetriever
from recs_core.serving.service.live_trial import ByHand, LiveTrial
from recs_core.serving.service.protocol import as_json
from recs_core.serving.service.routes import Routes
from recs_core.serving.service.stock import Stock
from recs_core.serving.state import open_store, state_beside


def http_app(
    folder: str | Path | Sequence[str | Path],
    *,
    mmap: bool = False,
    wait: bool = False,
    state: str | Path | None = None,
    unavailable: str | Path | None = None,
    log: str | Path | None = None,
    challenger: str | Path | None = None,
    trial: str | None = None,
) -> Starlette:
    """It follows the export in `folder`. Of several, each one's routes lie under its name.

    With `wait`, this returns only once all are warm. The rest are the flags of `recs-bench serve`.
    """
    folders = by_name([folder] if isinstance(folder, str | Path) else folder)
    by_hand = trial_by_hand(len(folders), challenger, trial)
    stock = Stock(str(unavailable)) if unavailable else None
    events_at = cache(lambda address: FreshEvents(open_store(address)))
    services = {}
    for name, own in folders.items():
        live = LiveRetriever(own, mmap, stock)
        events = events_at(state or state_beside(own))
        records = Path(log, name if len(folders) > 1 else "").absolute() if log else None
        services[name] = Routes(live, LiveTrial(live, by_hand), events, records)
        services[name].start(wait)  # not in the lifespan, which a mounted app does not get

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        for service in services.values():
            service.stop()

    routing = _of_one(*services.values()) if len(services) == 1 else _of_several(services)
    return Starlette(**routing, lifespan=lifespan)


def trial_by_hand(folders: int, challenger: str | Path | None, method: str | None) -> ByHand | None:
    if not (challenger or method):
        return None
    if not (challenger and method) or method not in [*TrialMethod] or folders > 1:
        raise InputError(
            "a trial by hand needs one folder, --challenger, and --trial split or interleave."
        )
    return ByHand(_in_full(challenger), TrialMethod(method))


def by_name(folders: Sequence[str | Path]) -> dict[str, Path]:
    named = {path.name: path for path in map(_in_full, folders)}
    if len(named) < len(folders):
        raise InputError("two of the folders have the same name, which would be their path.")
    return named


def _in_full(folder: str | Path) -> Path:
    return Path(os.path.normpath(Path(folder).absolute()))


def _of_one(service: Routes) -> dict[str, Any]:
    routes = [
        Route("/retrieve", service.retrieve, methods=["POST"]),
        Route("/events", service.take_events, methods=["POST"]),
        Route("/health", service.health),
        Route("/metrics", service.report_metrics),
        Route("/openapi.json", service.describe),
    ]
    return {"routes": routes, "exception_handlers": {HTTPException: service.refuse}}


def _of_several(services: dict[str, Routes]) -> dict[str, Any]:
    first, *others = services.values()

    async def health(_: Request) -> Response:
        served = {name: service.live.current for name, service in services.items()}
        versions = {name: retriever and retriever.version for name, retriever in served.items()}
        return as_json(versions, 200 if all(served.values()) else 503)

    async def not_found(_: Request, error: Exception) -> Response:
        paths = ", ".join(f"/{name}/retrieve" for name in services)
        return as_json({"error": f"there is no such path. Use {paths}."}, 404)

    routes = [
        Route("/health", health),
        Route("/events", partial(first.take_events, others=others), methods=["POST"]),
        *(Mount(f"/{name}", Starlette(**_of_one(service))) for name, service in services.items()),
    ]
    return {"routes": routes, "exception_handlers": {404: not_found, HTTPException: first.refuse}}
