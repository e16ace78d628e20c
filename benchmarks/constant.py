"""The peer of `recs-bench serve`: Starlette, giving every request the same list."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from recs_core.serving.service.protocol import as_json

ANSWER = {
    "item_ids": [str(50_000 + 7 * rank) for rank in range(100)],
    "scores": [1 / (rank + 3.3) for rank in range(100)],
    "fallback": False,
    "version": "0123456789ab",
}


async def usual(request: Request) -> Response:
    await request.json()
    return JSONResponse(ANSWER)


async def with_our_encoder(request: Request) -> Response:
    await request.json()
    return as_json(ANSWER)


app = Starlette(
    routes=[
        Route(f"/{each.__name__}", each, methods=["POST"]) for each in (usual, with_our_encoder)
    ]
)
