"""A folder's retriever over HTTP, as an ASGI app."""

import os
from collections.abc import Mapping, Sequence
from hmac import compare_digest
from pathlib import Path
from time import perf_counter

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from recs_core.errors import InputError
from recs_core.retriever.fitted import Retriever
from recs_core.serving.service.api import MAX_BODY, RetrieveRequest, openapi
from recs_core.serving.service.live import LiveRetriever
from recs_core.serving.service.metrics import Metrics

TOKEN = "RECS_BENCH_TOKEN"


def http_app(folder: str | Path, *, mmap: bool = False, wait: bool = False) -> Starlette:
    """It follows the export in `folder`. With `wait`, this returns only once that is warm."""
    service = _Service(LiveRetriever(Path(folder).absolute(), mmap), read_token())
    if wait:
        service.live.refresh()
    service.live.watch()  # not in a lifespan, which a mounted app does not get
    routes = [
        Route("/retrieve", service.retrieve, methods=["POST"]),
        Route("/health", service.health),
        Route("/metrics", service.report_metrics),
        Route("/openapi.json", service.describe),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: service.refuse})  # type: ignore[dict-item]
    app.state.live = service.live
    return app


def http_apps(folders: Sequence[Path], *, mmap: bool = False, wait: bool = False) -> Starlette:
    """Of several folders, each one's routes lie under its name."""
    if len(folders) == 1:
        return http_app(folders[0], mmap=mmap, wait=wait)
    apps = {name: http_app(each, mmap=mmap, wait=wait) for name, each in by_name(folders).items()}

    async def health(_: Request) -> Response:
        lives = {name: app.state.live.current for name, app in apps.items()}
        versions = {name: retriever and retriever.version for name, retriever in lives.items()}
        return as_json(versions, 200 if all(lives.values()) else 503)

    async def refuse(_: Request, error: Exception) -> Response:
        paths = ", ".join(f"/{name}/retrieve" for name in apps)
        return as_json({"error": f"there is no such path. Use {paths}."}, 404)

    routes = [Route("/health", health), *(Mount(f"/{name}", app) for name, app in apps.items())]
    return Starlette(routes=routes, exception_handlers={404: refuse})


def by_name(folders: Sequence[Path]) -> dict[str, Path]:
    named = {Path(os.path.normpath(each.absolute())).name: each for each in folders}
    if len(named) < len(folders):
        raise InputError("two of the folders have the same name, which would be their path.")
    return named


def read_token() -> str | None:
    if (token := os.environ.get(TOKEN)) == "":
        raise InputError(f"{TOKEN} is empty. Give it a secret, or unset it to serve without one.")
    return token


def as_json(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


class _Service:
    """It answers on the event loop, since most requests take less than a change of thread."""

    def __init__(self, live: LiveRetriever, token: str | None) -> None:
        self.live = live
        self._token = token
        self._metrics = Metrics(live)

    async def retrieve(self, request: Request) -> Response:
        self._authorize(request)
        body = await _body(request)
        started = perf_counter()
        retriever = self._current()
        try:
            asked = RetrieveRequest.model_validate_json(body)
            found = retriever.retrieve(**asked.__dict__)
        except ValidationError as error:
            raise _invalid(error) from None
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

    async def health(self, _: Request) -> Response:
        retriever = self._current()
        about = {"version": retriever.version, "retriever": retriever.name}
        about["placement"] = retriever.placement
        return as_json(about | {"data_until": retriever.data_until, "problem": self.live.problem})

    def report_metrics(self, request: Request) -> Response:
        self._authorize(request)
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    def describe(self, request: Request) -> Response:
        return as_json(openapi(request.scope.get("root_path", ""), bool(self._token)))

    async def refuse(self, _: Request, error: HTTPException) -> Response:
        self._metrics.count_refusal(error.status_code)
        return as_json({"error": error.detail}, error.status_code, error.headers)

    def _current(self) -> Retriever:
        self.live.watch()
        if not (retriever := self.live.current):
            raise HTTPException(503, self.live.problem or "it is warming up.", {"Retry-After": "1"})
        return retriever

    def _authorize(self, request: Request) -> None:
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            is_right = compare_digest(given.encode("latin-1"), self._token.encode())
            if scheme.lower() != "bearer" or not is_right:
                raise HTTPException(401, "send the bearer token.", {"WWW-Authenticate": "Bearer"})


async def _body(request: Request) -> bytes:
    body = b""
    stated = request.headers.get("content-length", "")
    if not stated.isdecimal() or int(stated) <= MAX_BODY:
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_BODY:
                    break
            else:
                return body
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut off.") from None
    raise HTTPException(413, f"the body is over {MAX_BODY:,} bytes.", {"Connection": "close"})


def _invalid(error: ValidationError) -> HTTPException:
    faults = error.errors(include_input=False)
    # A value that may be of several types fails as each. The fault that got furthest says most.
    fault = max(faults, key=lambda each: (len(each["loc"]), not each["type"].endswith("_type")))
    field = f"{fault['loc'][0]}: " if fault["loc"] else ""
    return HTTPException(400 if fault["type"] == "json_invalid" else 422, f"{field}{fault['msg']}.")
