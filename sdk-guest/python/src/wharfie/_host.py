"""What the layer asks of its host: a server through the WIT, or the memory of a test.

A refused call raises `CallError`. Times are in milliseconds.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from ._checks import text, whole
from ._messages import Body, Headers
from ._time import Duration, milliseconds_if_any


@dataclass(frozen=True, kw_only=True, slots=True)
class Options:
    """How a new job differs from a plain one."""

    delay: Duration | None = None
    at: datetime | None = None
    priority: int | None = None
    ttl: Duration | None = None
    attempts: int | None = None
    key: str | None = None
    unique: str | None = None
    replace: bool = False
    """With `unique`: a waiting twin takes this job's payload and headers."""
    headers: Mapping[str, str] | None = None
    tags: Sequence[str] = ()

    def __post_init__(self) -> None:
        """All is checked here, since a failure amid a join would leave its earlier children for the next one."""
        if self.at is not None and self.at.tzinfo is None:
            raise ValueError("`at` has no time zone; give it one, such as `datetime.UTC`")
        if isinstance(self.tags, str | Iterator):
            raise TypeError("`tags` takes a list of texts, not one text or an iterator")
        if self.replace and self.unique is None:
            raise ValueError("`replace` needs `unique`, which names the job to replace")
        if self.priority is not None:
            whole(self.priority, "a priority", -(2**15), 2**15 - 1)
        if self.attempts is not None:
            whole(self.attempts, "a number of attempts", 1, 2**32 - 1)
        for duration in (self.delay, self.ttl):
            milliseconds_if_any(duration)
        for name, header in (self.headers or {}).items():
            text(header, "the header " + text(name, "a header's name"))
        for tag in self.tags:
            text(tag, "a tag")
        for value, subject in ((self.key, "a job's key"), (self.unique, "`unique`")):
            if value is not None:
                text(value, subject)


class Details(Protocol):
    def id(self) -> str: ...
    def content_type(self) -> str: ...
    def headers(self) -> list[tuple[str, str]]: ...
    def key(self) -> str | None: ...
    def tags(self) -> list[str]: ...
    def attempt(self) -> int: ...
    def max_attempts(self) -> int: ...
    def checkpoint(self) -> bytes | None: ...
    def idempotency_key(self) -> str: ...


class Source(Protocol):
    """A blob that is being read."""

    def size(self) -> int: ...
    def content_type(self) -> str: ...
    def read(self, most: int) -> bytes: ...
    def seek(self, offset: int) -> None: ...


class Sink(Protocol):
    """A blob that is being written."""

    def write(self, content: bytes) -> None: ...
    def finish(self, keep_for: int | None) -> str: ...


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[object]]
    affected: int


class Session(Protocol):
    """An open transaction."""

    def query(self, statement: str, parameters: Sequence[object]) -> Table: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...


class Outgoing(NamedTuple):
    method: str
    url: str
    headers: Headers
    content: Iterable[bytes] | None
    timeout: int | None


class Incoming(NamedTuple):
    status: int
    headers: Headers
    pieces: Iterable[bytes]


class Counts(NamedTuple):
    """How many of a step's children ended in each way."""

    done: int
    dead: int
    cancelled: int
    expired: int


class NoResult(NamedTuple):
    id: str
    state: str
    message: str


class Host(Protocol):
    @property
    def job(self) -> Details: ...
    def report_progress(self, fraction: float, message: str) -> None: ...
    def describe_failure(self, code: str, details: str) -> None: ...
    def log_error(self, message: str) -> None: ...
    def config(self) -> str: ...
    def secret(self, name: str) -> str: ...
    def enqueue(self, queue: str, payload: Body, options: Options | None) -> str: ...
    def send(self, request: Outgoing) -> Incoming: ...

    def get(self, key: str) -> bytes | None: ...
    def set(self, key: str, value: bytes, expires_in: int | None) -> None: ...
    def delete(self, key: str) -> None: ...
    def add(self, key: str, amount: int) -> None: ...
    def list_keys(self, prefix: str, after: str | None) -> tuple[list[str], str | None]: ...

    def begin_step(self, name: str) -> bytes | str | None:
        """The value that the step finished with, the message that it failed with, or nothing if it is now open."""

    def finish_step(self, value: bytes) -> None: ...
    def fail_step(self, message: str, is_fatal: bool) -> None: ...
    def sleep(self, name: str, duration: int) -> None: ...
    def wait_for_signal(self, name: str, timeout: int) -> Body | None: ...
    def add_child(self, queue: str, payload: Body, options: Options | None) -> None: ...
    def join(self, name: str) -> Counts: ...
    def results(self, name: str, start: int) -> list[Body | NoResult]: ...

    def open_blob(self, id: str) -> Source: ...
    def create_blob(self, content_type: str) -> Sink: ...

    def query(self, upstream: str, statement: str, parameters: Sequence[object]) -> Table: ...
    def begin(self, upstream: str) -> Session: ...

    def add_item(self, item: str) -> None: ...
    def add_channel(self, channel: str) -> None: ...
    def reject(self, id: str, cause: str) -> None: ...
