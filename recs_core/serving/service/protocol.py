"""Reading a request's token and body, and writing an answer."""

import os
from collections.abc import Mapping
from hmac import compare_digest
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from recs_core.errors import InputError
from recs_core.serving.service.api import MAX_BODY

TOKEN = "RECS_BENCH_TOKEN"

Body = TypeVar("Body", bound=BaseModel)


def read_token() -> str | None:
    if (token := os.environ.get(TOKEN)) == "":
        raise InputError(f"{TOKEN} is empty. Give it a secret, or unset it to serve without one.")
    return token


def as_json(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def authorize(request: Request, token: str | None) -> None:
    if token:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = compare_digest(given.encode("latin-1"), token.encode())
        if scheme.lower() != "bearer" or not is_right:
            raise HTTPException(401, "send the bearer token.", {"WWW-Authenticate": "Bearer"})


async def read_body(request: Request, kind: type[Body]) -> Body:
    try:
        return kind.model_validate_json(await _body(request))
    except ValidationError as error:
        raise _invalid(error) from None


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
    place = fault["loc"][:3] if fault["loc"][:1] == ("events",) else fault["loc"][:1]
    field = f"{'.'.join(map(str, place))}: " if place else ""
    return HTTPException(400 if fault["type"] == "json_invalid" else 422, f"{field}{fault['msg']}.")
