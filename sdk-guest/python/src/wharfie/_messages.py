"""Bodies, headers, and the requests and responses of hooks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, overload
from urllib.parse import parse_qsl

from . import _json
from ._errors import BadRequest

T = TypeVar("T")
Pairs = Mapping[str, str] | Iterable[tuple[str, str]]

JSON = "application/json"
BYTES = "application/octet-stream"
FORM = "application/x-www-form-urlencoded"
TEXT = "text/plain; charset=utf-8"


@dataclass(frozen=True, slots=True)
class Body:
    """Raw bytes, and the media type that says how to read them."""

    content: bytes
    content_type: str = BYTES

    @overload
    def json(self) -> Any: ...
    @overload
    def json(self, into: type[T]) -> T: ...
    def json(self, into: object = Any) -> Any:
        return _json.load(self.content, into, "the body")


def to_body(value: object, subject: str) -> Body:
    """All but a `Body` and `bytes` is JSON."""
    if isinstance(value, Body):
        return value
    if isinstance(value, bytes | bytearray):
        return Body(bytes(value))
    return Body(_json.dump(value, subject), JSON)


class Headers(Mapping[str, str]):
    """Names match in any case. A name that is repeated gives its first value; `pairs` has them all."""

    def __init__(self, headers: Pairs = ()) -> None:
        if isinstance(headers, Mapping):
            headers = headers.pairs if isinstance(headers, Headers) else headers.items()
        self.pairs: list[tuple[str, str]] = [(name.lower(), str(value)) for name, value in headers]

    def __getitem__(self, name: str) -> str:
        for each, value in self.pairs:
            if each == name.lower():
                return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self.pairs))

    def __len__(self) -> int:
        return len(dict(self.pairs))

    def __repr__(self) -> str:
        return f"Headers({self.pairs})"

    def add_default(self, name: str, value: str) -> None:
        if name not in self:
            self.pairs.append((name.lower(), value))


class Request:
    """A request to a hook: one that waits for a reply, or one that was stored as a job."""

    def __init__(self, method: str = "GET", target: str = "/", *, headers: Pairs = (), content: bytes = b"") -> None:
        self.method = method
        # The path is below the hook's own. Both are still percent-encoded.
        self.path, _, self.raw_query = target.partition("?")
        self.headers = Headers(headers)
        self.content = content

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.raw_query, keep_blank_values=True))

    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.content.decode(errors="replace"), keep_blank_values=True))

    @overload
    def json(self) -> Any: ...
    @overload
    def json(self, into: type[T]) -> T: ...
    def json(self, into: object = Any) -> Any:
        """Reads the body; or, of a form, the field `payload`, where GitHub and Slack put theirs."""
        is_form = self.headers.get("content-type", "").lower().startswith(FORM)
        try:
            return _json.parse(self.form().get("payload", self.content) if is_form else self.content, into)
        except _json.Mismatch as mismatch:
            raise BadRequest(f"the body {mismatch}") from None


class Response:
    """A reply hook's answer. Its body is `text`, or else `content` by the rules for a job's result."""

    def __init__(
        self, content: object = None, *, text: str | None = None, status: int = 200, headers: Pairs = ()
    ) -> None:
        if not 200 <= status <= 599:
            raise ValueError(f"a response's status is from 200 to 599, not {status}")
        self.status = status
        self.headers = Headers(headers)
        self.content = b""
        if text is not None or content is not None:
            body = to_body(content, "the response") if text is None else Body(text.encode(), TEXT)
            self.content = body.content
            self.headers.add_default("content-type", body.content_type)

    def json(self) -> Any:
        return _json.load(self.content, Any, "the response")
