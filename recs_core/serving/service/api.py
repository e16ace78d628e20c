"""What the HTTP service takes and gives, and its OpenAPI description."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.json_schema import models_json_schema
from pydantic_core import PydanticCustomError

from recs_core.data.rows import MAX_VALUE

MAX_BODY = 1 << 20
MAX_HISTORY = MAX_N = 10_000

_Id = str | int | float
_Seconds = Annotated[float, Field(gt=-9e9, le=9e9)]
_Value = Annotated[float, Field(gt=0, le=MAX_VALUE)]


class RetrieveRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    user_id: _Id | None = None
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
    now: _Seconds | None = Field(default=None, description="The Unix time of the request.")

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


class Health(BaseModel):
    version: str
    retriever: str
    placement: str
    data_until: str | None = Field(description="The time of the newest row that it was fitted on.")
    problem: str | None = Field(description="Why the folder's newer export is not in service.")


class Error(BaseModel):
    error: str


def openapi(root: str, has_token: bool) -> dict[str, Any]:
    def content(model: type[BaseModel]) -> dict[str, Any]:
        schema = {"$ref": f"#/components/schemas/{model.__name__}"}
        return {"content": {"application/json": {"schema": schema}}}

    def errors(*codes: int) -> dict[str, Any]:
        return {str(code): {"description": _ERRORS[code]} | content(Error) for code in codes}

    models = (RetrieveRequest, Retrieved, Health, Error)
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    guarded: dict[str, Any] = {"security": [{"bearer": []}]} if has_token else {}
    retrieve = {
        "summary": "Candidates for one user",
        "requestBody": {"required": True} | content(RetrieveRequest),
        "responses": {"200": {"description": "The list."} | content(Retrieved)} | errors(*_ERRORS),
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
    503: "No version is warm yet.",
}
