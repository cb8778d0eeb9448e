"""The decorators that mark handlers, and calling a handler with what it asks for."""

import inspect
import math
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from . import _json
from ._context import Context
from ._errors import BadRequest, Fatal, Snooze, describe
from ._host import Host
from ._messages import BYTES, Body, Request, Response, to_body
from ._time import Duration
from .connectors import Connector

F = TypeVar("F", bound=Callable[..., object])
C = TypeVar("C", bound=type[Connector])

# All that has been marked. A task's `None` stands for every other queue.
TASKS: list[tuple[Callable[..., object], str | None]] = []
REPLIES: list[Callable[..., object]] = []
CONNECTORS: list[type[Connector]] = []


@dataclass(frozen=True)
class Again:
    """Return this to commit, and to run the job again after `delay` with a full set of retries."""

    delay: Duration = 0
    checkpoint: object = None


@overload
def task(function: F, /) -> F: ...
@overload
def task(*, queue: str | None = None) -> Callable[[F], F]: ...
def task(function: F | None = None, /, *, queue: str | None = None) -> F | Callable[[F], F]:
    """Marks the handler of `queue`, or of every queue that has none of its own."""
    if isinstance(function, str):
        raise TypeError(f"name the queue by keyword: @task(queue={function!r})")

    def mark(function: F) -> F:
        TASKS.append((function, queue))
        return function

    return mark if function is None else mark(function)


def reply(function: F, /) -> F:
    """Marks the function that answers every hook with `reply = true`."""
    REPLIES.append(function)
    return function


def connector(kind: C, /) -> C:
    """Marks the worker's subclass of `wharfie.connectors.Connector`."""
    if not issubclass(kind, Connector) or kind.synchronise is Connector.synchronise:
        raise TypeError(f"`{kind.__name__}` must extend `wharfie.connectors.Connector` and define `synchronise`")
    CONNECTORS.append(kind)
    return kind


class _Handler:
    """A function, and which of its parameters take the context and the payload."""

    def __init__(self, function: Callable[..., object], unannotated: object) -> None:
        name = function.__name__
        if inspect.iscoroutinefunction(function):
            raise TypeError(f"`{name}` is async, but every call in a worker blocks; remove `async` and `await`")
        hints = typing.get_type_hints(function)
        parameters = [
            each
            for each in inspect.signature(function).parameters.values()
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        self.function = function
        self.is_context = [hints.get(each.name, Context if each.name == "ctx" else 0) is Context for each in parameters]
        payloads = [each.name for each, is_context in zip(parameters, self.is_context, strict=True) if not is_context]
        if len(payloads) > 1:
            raise TypeError(f"`{name}` takes {' and '.join(payloads)}, but a handler takes only `ctx` and one payload")
        self.takes: object = hints.get(payloads[0], unannotated) if payloads else bytes
        if self.takes not in (Body, Request):
            # A type that cannot be read fails the build, and no job has to make its reader.
            _json.reader(self.takes)

    def __call__(self, context: Context, payload: object) -> object:
        return self.function(*[context if is_context else payload for is_context in self.is_context])


class Handlers:
    """A worker's handlers: all that are marked, or those among `only`."""

    def __init__(self, only: Iterable[object] | None = None) -> None:
        wanted = None if only is None else list(only)
        by_queue: dict[str | None, list[Callable[..., object]]] = {}
        for function, queue in TASKS:
            if wanted is None or function in wanted:
                by_queue.setdefault(queue, []).append(function)
        self.tasks = {
            queue: _Handler(_one(each, "every queue" if queue is None else f"the queue {queue!r}"), Any)
            for queue, each in by_queue.items()
        }
        replies = [each for each in REPLIES if wanted is None or each in wanted]
        self.reply = _Handler(_one(replies, "replies"), Request) if replies else None
        connectors = [each for each in CONNECTORS if wanted is None or each in wanted]
        self.connector = _one(connectors, "the source") if connectors else None

    def run(self, host: Host, queue: str, content: bytes) -> Body | Again:
        """Raises what the handler does."""
        handler = self.tasks.get(queue) or self.tasks.get(None)
        if handler is None:
            raise Fatal(f"the queue {queue!r} has no handler; mark a function with @wharfie.task(queue={queue!r})")
        result = handler(Context(host, queue), _payload(host, handler.takes, content))
        return result if isinstance(result, Again) else to_body(result, "the result")

    def answer(self, host: Host, request: Request) -> Response:
        try:
            if self.reply is None:
                raise Fatal("the worker has no reply handler; mark a function with @wharfie.reply")
            answer = self.reply(Context(host), _argument(self.reply.takes, request))
            if isinstance(answer, Response):
                return answer
            return Response(status=204) if answer is None else Response(answer)
        except BadRequest as error:
            return Response(text=str(error), status=400)
        except Snooze as snooze:
            seconds = math.ceil(snooze.milliseconds / 1000)
            return Response(text="try again later", status=503, headers={"retry-after": str(seconds)})
        except (Exception, SystemExit) as error:
            return failed(host, error)


def failed(host: Host, error: BaseException) -> Response:
    """The cause is no business of the caller's."""
    host.log_error(describe(error))
    return Response(text="the worker failed; its log has the cause", status=500)


def _one(marked: list[F], subject: str) -> F:
    if len(marked) > 1:
        raise TypeError(f"`{marked[0].__name__}` and `{marked[1].__name__}` both handle {subject}; keep one")
    return marked[0]


def _payload(host: Host, takes: object, content: bytes) -> object:
    if takes is bytes:
        return content
    if takes is Body:
        return Body(content, host.job.content_type())
    if takes is Request:
        pairs = host.job.headers()
        found = dict(pairs)
        headers = [("content-type", host.job.content_type()), *(pair for pair in pairs if pair[0][:1] != ":")]
        return Request(found.get(":method", "POST"), "/?" + found.get(":query", ""), headers=headers, content=content)
    try:
        try:
            return _json.parse(content or b"null", takes)
        except _json.Mismatch:
            if content:
                raise
            # A schedule's job has no payload, which suits a type whose fields all have defaults.
            return _json.parse(b"{}", takes)
    except _json.Mismatch as mismatch:
        raise Fatal(f"the payload {mismatch}") from None


def _argument(takes: Any, request: Request) -> object:
    if takes is Request:
        return request
    if takes is Body:
        return Body(request.content, request.headers.get("content-type", BYTES))
    return request.content if takes is bytes else request.json(takes)
