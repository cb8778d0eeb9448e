"""What a handler reaches the host through."""

import functools
import json
from collections.abc import Mapping
from typing import Any, TypeVar, overload

from . import _json
from ._errors import CallError, encodable
from ._host import Details, Host, Options
from ._messages import Headers, to_body
from ._steps import Steps
from .blobs import Blobs
from .http import Client
from .sql import Database
from .state import State

T = TypeVar("T")


class Job:
    """The job that is running."""

    def __init__(self, details: Details, queue: str) -> None:
        self._details = details
        self.queue = queue

    @property
    def id(self) -> str:
        return self._details.id()

    @property
    def content_type(self) -> str:
        return self._details.content_type()

    @property
    def headers(self) -> Headers:
        return Headers(self._details.headers())

    @property
    def key(self) -> str | None:
        return self._details.key()

    @property
    def tags(self) -> list[str]:
        return self._details.tags()

    @property
    def attempt(self) -> int:
        """1 at first, and one more after each failure."""
        return self._details.attempt()

    @property
    def max_attempts(self) -> int:
        return self._details.max_attempts()

    @property
    def idempotency_key(self) -> str:
        """For calls to outside services: the same on every retry, and different for each job and step."""
        return self._details.idempotency_key()

    @overload
    def checkpoint(self) -> Any: ...
    @overload
    def checkpoint(self, into: type[T]) -> T | None: ...
    def checkpoint(self, into: object = Any) -> Any:
        """What the last `Again` left for this run, or `None`."""
        checkpoint = self._details.checkpoint()
        return None if checkpoint is None else _json.load(checkpoint, into, "the checkpoint")


class Context(Steps):
    """One attempt's view of the host. A handler gets it by a parameter of this type, or one named `ctx`."""

    def __init__(self, host: Host, queue: str = "") -> None:
        self._host = host
        self._queue = queue

    @property
    def job(self) -> Job:
        return Job(self._host.job, self._queue)

    @property
    def state(self) -> State:
        return State(self._host)

    @property
    def blobs(self) -> Blobs:
        return Blobs(self._host)

    @property
    def http(self) -> Client:
        """Calls whole URLs, each of which an upstream must cover."""
        return Client(self._host)

    def upstream(self, name: str) -> Client:
        """Calls paths below the URL of `[upstreams.NAME]`."""
        return Client(self._host, name)

    def sql(self, upstream: str) -> Database:
        return Database(self._host, upstream)

    @functools.cached_property
    def config(self) -> Mapping[str, Any]:
        """The worker's `[config]`, with what an operator has set in its place."""
        values: dict[str, Any] = json.loads(self._host.config())
        return values

    def config_as(self, into: type[T]) -> T:
        """Reads the whole config into a dataclass. What does not fit is retried, since an operator can set it."""
        try:
            value: T = _json.parse(self._host.config(), into)
        except _json.Mismatch as mismatch:
            raise CallError(f"the config {mismatch}; set it under [config] in wharfie.toml", "denied") from None
        return value

    def secret(self, name: str) -> str:
        """A secret that the manifest lists in `secrets` under `[allow]`."""
        return self._host.secret(name)

    def enqueue(self, queue: str, payload: object = None, options: Options | None = None) -> str:
        """Adds a job, which comes to exist only if this attempt commits, and returns its id."""
        return self._host.enqueue(queue, to_body(payload, "the payload"), options)

    def report_progress(self, fraction: float, message: str = "") -> None:
        self._host.report_progress(float(fraction), encodable(message))
