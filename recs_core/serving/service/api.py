"""What the HTTP service takes and gives, and its OpenAPI description."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.json_schema import models_json_schema
from pydantic_core import PydanticCustomError

from recs_core.data.rows import MAX_VALUE

MAX_BODY = 1 << 20
MAX_HISTORY = MAX_N = 10_000
MAX_EVENTS = 1000

_Id = str | int | float
_Seconds = Annotated[float, Field(gt=-9e9, le=9e9)]
_Value = Annotated[float, Field(gt=0, le=MAX_VALUE)]


_KeptId = (
    Annotated[str, Field(min_length=1, max_length=256)]
    | Annotated[int, Field(gt=-(10**30), lt=10**30)]
    | Annotated[float, Field(gt=-1e30, lt=1e30)]
)


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class RetrieveRequest(_Body):
    user_id: _Id | None = None
    session_id: _Id | None = Field(default=None, description="It stands in for a guest's user id.")
    n: int = Field(ge=1, le=MAX_N)
    history: (
        Annotated[list[_Id], Field(max_length=MAX_HISTORY)]
        | Annotated[dict[str, _Value], Field(max_length=MAX_HISTORY)]
        | None
    ) = Field(default=None, description="Replaces the user's own: item ids, oldest first.")
    times: list[_Seconds] | None = Field(
        default=None, max_length=MAX_HISTORY, description="The Unix time of each item of `history`."
    )
    context: list[_Id] | None = Field(
        default=None, max_length=MAX_HISTORY, description="The items just chosen, oldest first."
    )
    eligible: list[_Id] | None = Field(default=None, description="The only items to return.")
    exclude: list[_Id] | None = Field(default=None, description="Items to leave out.")
    where: dict[str, list[_Id]] | None = Field(
        default=None, description="For some attributes of items, the values to keep."
    )
    now: _Seconds | None = Field(default=None, description="The Unix time of the request.")

    @property
    def visitor(self) -> _Id | None:
        """Whose events and arm it has."""
        if self.user_id not in (None, ""):
            return self.user_id
        return None if self.session_id == "" else self.session_id

    @model_validator(mode="after")
    def _times_are_of_a_history(self) -> Self:
        if self.times is not None and self.history is None:
            raise PydanticCustomError("lone_times", "`times` goes with a `history`")
        return self


class Retrieved(BaseModel):
    item_ids: list[str] = Field(description="Best first.")
    scores: list[float | None]
    fallback: bool = Field(description="Whether it had nothing to go by, as for an unknown user.")
    version: str
    request_id: str = Field(description="That of its record.")


class PostedEvent(_Body):
    user_id: _KeptId | None = None
    session_id: _KeptId | None = Field(
        default=None, description="A guest's, for want of a user id."
    )
    item_id: _KeptId
    time: _Seconds | None = Field(default=None, description="Its Unix time. By default, now.")
    value: _Value | None = None
    event_id: _KeptId | None = Field(default=None, description="A repeated one counts once.")

    @model_validator(mode="after")
    def _is_someones(self) -> Self:
        if self.user_id is None and self.session_id is None:
            raise PydanticCustomError("no_one", "an event needs a `user_id` or a `session_id`")
        return self


class EventsRequest(_Body):
    events: list[PostedEvent] = Field(max_length=MAX_EVENTS)


class Accepted(BaseModel):
    accepted: int = Field(description="How many are new, and are now kept.")
    repeated: int = Field(description="How many had an `event_id` that came before.")


class Health(BaseModel):
    version: str
    retriever: str
    placement: str
    data_until: str | None = Field(description="The time of the newest row that it was fitted on.")
    unavailable: int = Field(description="How many ids the rule `unavailable` holds.")
    trial: dict[str, Any] | None = Field(description="The trial that is under way.")
    problem: str | None = Field(
        description="What is wrong with any file that it follows or writes."
    )


class Error(BaseModel):
    error: str


def openapi(root: str, has_token: bool) -> dict[str, Any]:
    def content(model: type[BaseModel]) -> dict[str, Any]:
        schema = {"$ref": f"#/components/schemas/{model.__name__}"}
        return {"content": {"application/json": {"schema": schema}}}

    def errors(*codes: int) -> dict[str, Any]:
        return {str(code): {"description": _ERRORS[code]} | content(Error) for code in codes}

    models = (RetrieveRequest, Retrieved, EventsRequest, Accepted, Health, Error)
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    guarded: dict[str, Any] = {"security": [{"bearer": []}]} if has_token else {}
    retrieve = {
        "summary": "Candidates for one user",
        "requestBody": {"required": True} | content(RetrieveRequest),
        "responses": {"200": {"description": "The list."} | content(Retrieved)} | errors(*_ERRORS),
    }
    events = {
        "summary": "What users have just chosen",
        "requestBody": {"required": True} | content(EventsRequest),
        "responses": {"200": {"description": "All are kept."} | content(Accepted)}
        | errors(*_ERRORS),
    }
    health = {
        "summary": "The version in service",
        "responses": {"200": {"description": "It is warm."} | content(Health)} | errors(503),
    }
    metrics = {
        "summary": "Latency, fallbacks and the version",
        "responses": {"200": {"description": "Prometheus text."}} | errors(401),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "recs-bench", "version": "1"},
        "servers": [{"url": root or "/"}],
        "paths": {
            "/retrieve": {"post": retrieve | guarded},
            "/events": {"post": events | guarded},
            "/health": {"get": health},
            "/metrics": {"get": metrics | guarded},
        },
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


_ERRORS = {
    400: "The body is not JSON.",
    401: "The bearer token is missing or wrong.",
    413: f"The body is over {MAX_BODY:,} bytes.",
    422: "An argument cannot be used.",
    503: "No version is warm yet or, for events, their store is down.",
}
