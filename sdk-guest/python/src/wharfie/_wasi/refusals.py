"""The host's refusals, as the layer raises them."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import sql
from wit_world.imports import wharfie_worker_types as types

from .._errors import CallError, Refusal

P = ParamSpec("P")
T = TypeVar("T")

_REFUSALS: dict[type, Refusal] = {
    types.Error_Denied: "denied",
    types.Error_Invalid: "invalid",
    types.Error_TooLarge: "too-large",
}


def refusable(function: Callable[P, T]) -> Callable[P, T]:
    """Turns the host's refusal into a `CallError`."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except Err as refused:
            cause: Any = refused.value
        # Raised out here, so that the bindings' own exception is no part of the story.
        if isinstance(cause, sql.Failure):
            raise CallError(cause.message, "other" if cause.is_transient else "invalid", sql_state=cause.code)
        raise CallError(cause.value, _REFUSALS.get(type(cause), "other"))

    return call
