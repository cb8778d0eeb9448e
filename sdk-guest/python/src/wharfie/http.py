"""A blocking HTTP client. The host holds the connections and TLS, checks the manifest and adds credentials.

Redirects are not followed: a guest does not know the real URL of a named upstream.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from email.message import Message
from typing import Any, Protocol, Self, TypedDict, TypeVar, Unpack, overload, runtime_checkable
from urllib.parse import quote, urlencode

from . import _json, blobs
from ._errors import CallError, Refusal
from ._host import Host, Incoming, Outgoing
from ._messages import BYTES, FORM, JSON, TEXT, Body, Headers, Pairs
from ._time import Duration, milliseconds_if_any

T = TypeVar("T")

_LONGEST_BODY = 32 * 1024 * 1024
_EXCERPT_BYTES = 512


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Arguments(TypedDict, total=False):
    """What every call takes beside its target."""

    path: Mapping[str, object]
    """Fills each `{name}` in the target with encoded text, which stays one segment."""
    params: Mapping[str, object]
    """Is added to the query. A list repeats its name, and `None` leaves it out."""
    headers: Pairs
    json: object
    form: Mapping[str, object]
    content: bytes | str | Body | Readable | Iterable[bytes]
    timeout: Duration
    """Gives up after less silence than the upstream's `timeout`."""


class Response:
    """A response whose body has yet to be read."""

    def __init__(self, subject: str, incoming: Incoming) -> None:
        self.status = incoming.status
        self.headers = incoming.headers
        self._subject = subject
        self._pieces = iter(incoming.pieces)
        self._is_streamed = False

    def iter_bytes(self) -> Iterator[bytes]:
        """The body in pieces as it comes, of any length. It can be read so only once."""
        if "content" in vars(self):
            return iter([self.content])
        if self._is_streamed:
            raise CallError(f"the body of {self._subject} has been read already", "invalid")
        self._is_streamed = True
        return self._pieces

    @functools.cached_property
    def content(self) -> bytes:
        """The whole body, of up to 32 MiB."""
        pieces, length = [], 0
        for piece in self.iter_bytes():
            pieces.append(piece)
            length += len(piece)
            if length > _LONGEST_BODY:
                raise CallError(f"the body of {self._subject} is over 32 MiB; read it with `iter_bytes`", "too-large")
        return b"".join(pieces)

    @property
    def text(self) -> str:
        """The body in the `charset` of its `Content-Type`, or else as UTF-8."""
        head = Message()
        head["content-type"] = self.headers.get("content-type", TEXT)
        return self.content.decode(head.get_content_charset("utf-8"), errors="replace")

    @overload
    def json(self) -> Any: ...
    @overload
    def json(self, into: type[T]) -> T: ...
    def json(self, into: object = Any) -> Any:
        return _json.load(self.content, into, f"the body of {self._subject}")

    def raise_for_status(self) -> Self:
        """Raises `CallError` unless the status is 2xx or 304."""
        status = self.status
        if 200 <= status < 300 or status == 304:
            return self
        refusal: Refusal = "invalid"
        if status in (401, 403, 407):
            refusal = "denied"
        elif status in (408, 409, 423, 425, 429) or status >= 500:
            refusal = "other"
        message = f"{self._subject} answered {status}"
        if 300 <= status < 400 and "location" in self.headers:
            location = self.headers["location"].partition("?")[0]
            message += f", a redirect to {location!r}, which is not followed; call that URL"
        if excerpt := self._excerpt():
            message += f": {excerpt}"
        raise CallError(message, refusal, status=status)

    def _excerpt(self) -> str:
        try:
            start = self.content[:_EXCERPT_BYTES].decode(errors="replace")
        except CallError:
            return ""  # The status says enough.
        # By this mark the host knows to mask a secret of which only the start is left.
        cut = "…" if len(self.content) > _EXCERPT_BYTES else ""
        return " ".join("".join(each if each.isprintable() else " " for each in start).split()) + cut


class Client:
    """Calls paths below one upstream's URL, or else whole URLs."""

    def __init__(self, host: Host, upstream: str | None = None) -> None:
        self._host = host
        self._upstream = upstream

    def request(self, method: str, target: str, **arguments: Unpack[Arguments]) -> Response:
        """Waits for the head of the response. Any status is a success here: see `Response.raise_for_status`."""
        if unknown := arguments.keys() - Arguments.__optional_keys__:
            raise TypeError(f"a call takes no `{min(unknown)}`, only {', '.join(sorted(Arguments.__optional_keys__))}")
        method, url = method.upper(), self._url(target, arguments)
        # The query stays out of messages, since it may hold a key.
        subject = f"{method} {url.partition('?')[0]}"
        headers = Headers(arguments.get("headers", ()))
        content = _content(arguments, headers)
        if content is None and method in ("POST", "PUT", "PATCH"):
            headers.add_default("content-length", "0")
        request = Outgoing(method, url, headers, content, milliseconds_if_any(arguments.get("timeout")))
        try:
            return Response(subject, self._host.send(request))
        except CallError as error:
            raise CallError(f"{subject} failed: {error}", error.refusal) from None

    def get(self, target: str, **arguments: Unpack[Arguments]) -> Response:
        return self.request("GET", target, **arguments)

    def post(self, target: str, **arguments: Unpack[Arguments]) -> Response:
        return self.request("POST", target, **arguments)

    def put(self, target: str, **arguments: Unpack[Arguments]) -> Response:
        return self.request("PUT", target, **arguments)

    def patch(self, target: str, **arguments: Unpack[Arguments]) -> Response:
        return self.request("PATCH", target, **arguments)

    def delete(self, target: str, **arguments: Unpack[Arguments]) -> Response:
        return self.request("DELETE", target, **arguments)

    def _url(self, target: str, arguments: Arguments) -> str:
        url = target.partition("#")[0]
        for name, value in arguments.get("path", {}).items():
            place, text = f"{{{name}}}", str(value)
            if place not in url:
                raise CallError(f"the target has no {place} for `path` to fill", "invalid")
            if text in ("", ".", ".."):
                raise CallError(f"{place} is {text!r}, which would lead to another path", "invalid")
            url = url.replace(place, quote(text, safe=""))
        url = quote(url, safe="%/:?[]@!$&'()*+,;=")
        if query := _encoded(arguments.get("params", {})):
            url += ("&" if "?" in url else "?") + query
        if self._upstream is not None:
            # Without the slash, the target could name another host.
            return f"http://{self._upstream}.upstream{'' if url[:1] in '/?' else '/'}{url}"
        if not url.lower().startswith(("http://", "https://")):
            raise CallError(
                "the URL does not start with http:// or https://; for a path, use `ctx.upstream`", "invalid"
            )
        return url


def _encoded(fields: Mapping[str, object]) -> str:
    pairs = [
        (name, str(each).lower() if isinstance(each, bool) else each)
        for name, value in fields.items()
        for each in (value if isinstance(value, list | tuple) else [value])
        if each is not None
    ]
    return urlencode(pairs, quote_via=quote)


def _content(arguments: Arguments, headers: Headers) -> Iterable[bytes] | None:
    """Also adds the headers that describe it."""
    if len(arguments.keys() & {"json", "form", "content"}) > 1:
        raise TypeError("a call takes only one of `json`, `form` and `content`")
    content = arguments.get("content")
    if "json" in arguments:
        content = Body(_json.dump(arguments["json"]), JSON)
    elif "form" in arguments:
        content = Body(_encoded(arguments["form"]).encode(), FORM)
    elif isinstance(content, str):
        content = Body(content.encode(), TEXT)
    elif isinstance(content, bytes | bytearray | memoryview):
        content = Body(bytes(content))
    if content is None:
        return None
    if isinstance(content, Body | blobs.Reader):
        length = len(content.content) if isinstance(content, Body) else content.size - content.tell()
        headers.add_default("content-type", content.content_type)
        headers.add_default("content-length", str(length))
    headers.add_default("content-type", BYTES)
    if isinstance(content, Readable):
        return iter(functools.partial(content.read, blobs.PIECE_BYTES), b"")
    return [content.content] if isinstance(content, Body) else content
