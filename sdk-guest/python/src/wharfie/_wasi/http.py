"""Calls and replies through `wasi:http`.

The host traps if a resource is dropped before one that it gave out, so each is closed by `with`.
"""

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import calls, outgoing_handler, streams
from wit_world.imports import wasi_http_types as types

from .._checks import binary, text
from .._errors import CallError, Refusal
from .._host import Incoming, Outgoing
from .._messages import Headers, Request, Response
from ..blobs import PIECE_BYTES


class _Pieces(Iterator[bytes]):
    """A body as it comes."""

    def __init__(self, body: types.IncomingBody) -> None:
        held = contextlib.ExitStack()
        self._stream = held.enter_context(held.enter_context(body).stream())
        self._close = weakref.finalize(self, held.close)
        self._failure: CallError | None = None

    def __next__(self) -> bytes:
        while self._close.alive:
            try:
                if piece := self._stream.blocking_read(PIECE_BYTES):
                    return piece
            except Err as ended:
                if isinstance(ended.value, streams.StreamError_LastOperationFailed):
                    with ended.value.value as error:
                        self._failure = _failed(
                            types.http_error_code(error) or types.ErrorCode_HttpResponseIncomplete()
                        )
                self._close()
        raise self._failure or StopIteration


def send(call: Outgoing) -> Incoming:
    try:
        request = _request(call)
        body = None if call.content is None else request.body()
        pending = outgoing_handler.handle(request, None if call.timeout is None else _options(call.timeout))
    except (Err, ValueError):
        raise CallError("the method or the URL is malformed, or too long", "invalid") from None
    with pending:
        if body is not None and call.content is not None:
            _write(body, call.content, call.headers.get("content-length"))
        with pending.subscribe() as readiness:
            readiness.block()
        answer: Any = pending.get()
    if isinstance(answer.value, Err):
        raise _failed(answer.value.value)
    response: types.IncomingResponse = answer.value.value
    with response:
        return Incoming(response.status(), _headers(response.headers()), _Pieces(response.consume()))


def _request(call: Outgoing) -> types.OutgoingRequest:
    url = urlsplit(call.url)
    request = types.OutgoingRequest(_fields(call.headers))
    request.set_method(types.Method_Other(text(call.method, "a method")))
    request.set_scheme(types.Scheme_Http() if url.scheme == "http" else types.Scheme_Https())
    request.set_authority(url.netloc)
    request.set_path_with_query((url.path or "/") + (url.query and f"?{url.query}"))
    return request


def _options(silence: int) -> types.RequestOptions:
    options, nanoseconds = types.RequestOptions(), min(silence * 1_000_000, 2**64 - 1)
    options.set_connect_timeout(nanoseconds)
    options.set_first_byte_timeout(nanoseconds)
    options.set_between_bytes_timeout(nanoseconds)
    return options


def receive(request: types.IncomingRequest) -> Request:
    with request:
        kind = request.method()
        method = (
            kind.value if isinstance(kind, types.Method_Other) else type(kind).__name__.removeprefix("Method_").upper()
        )
        headers, content = _headers(request.headers()), b"".join(_Pieces(request.consume()))
        return Request(method, request.path_with_query() or "/", headers=headers, content=content)


def head(response: Response) -> types.OutgoingResponse:
    outgoing = types.OutgoingResponse(_fields(response.headers))
    outgoing.set_status_code(int(response.status))
    return outgoing


def respond(out: types.ResponseOutparam, head: types.OutgoingResponse, content: bytes) -> None:
    body = head.body()
    types.ResponseOutparam.set(out, Ok(head))
    _write(body, [content], None)


def _write(body: types.OutgoingBody, pieces: Iterable[bytes], length: str | None) -> None:
    """A body that is dropped unfinished breaks the message off, so a part never passes for the whole."""
    with contextlib.ExitStack() as unfinished:
        unfinished.enter_context(body)
        written = 0
        with body.write() as stream, stream.subscribe() as readiness:
            for piece in pieces:
                rest = memoryview(binary(piece, "a piece of a body"))
                written += len(rest)
                try:
                    while rest:
                        if room := stream.check_write():
                            stream.write(bytes(rest[:room]))
                            rest = rest[room:]
                        else:
                            readiness.block()
                except Err:
                    return  # The call was refused or answered early, and its response says why.
        if length not in (None, str(written)):
            raise CallError(f"the body has {written} bytes, but its Content-Length is {length}", "invalid")
        unfinished.pop_all()
    with contextlib.suppress(Err):
        types.OutgoingBody.finish(body, None)


def _fields(headers: Headers) -> types.Fields:
    fields = types.Fields()
    for name, value in headers.pairs:
        try:
            fields.append(text(name, "a header's name"), value.encode())
        except Err:
            raise CallError(f"the header {name!r} is malformed, or is one that only the host sets", "invalid") from None
    return fields


def _headers(fields: types.Fields) -> Headers:
    with fields:
        return Headers((name, value.decode(errors="replace")) for name, value in fields.entries())


def _failed(code: types.ErrorCode) -> CallError:
    refusal: Refusal = "other"
    match code:
        case (
            types.ErrorCode_HttpRequestDenied()
            | types.ErrorCode_DestinationIpProhibited()
            | types.ErrorCode_ConfigurationError()
        ):
            refusal = "denied"
        case types.ErrorCode_InternalError(str()):
            refusal = "invalid"
        case types.ErrorCode_HttpResponseBodySize():
            refusal = "too-large"
    return CallError(calls.last_failure() or type(code).__name__.removeprefix("ErrorCode_"), refusal)
