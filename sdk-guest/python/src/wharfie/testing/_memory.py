"""A host that keeps everything in memory."""

import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._errors import CallError
from .._host import Counts, Details, Incoming, NoResult, Options, Outgoing, Table
from .._messages import Body, Request, Response


@dataclass
class TestJob:
    """What `ctx.job` shows."""

    __test__ = False

    id: str = "job"
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    key: str | None = None
    tags: list[str] = field(default_factory=list)
    attempt: int = 1
    max_attempts: int = 12
    checkpoint: bytes | None = None
    idempotency_key: str = "idempotency-key"


class Enqueued(NamedTuple):
    queue: str
    payload: Body
    options: Options | None


@dataclass
class Effects:
    """What commits. A value is kept with the time at which it expires."""

    values: dict[str, tuple[bytes, int | None]] = field(default_factory=dict)
    enqueued: list[Enqueued] = field(default_factory=list)
    blobs: dict[str, Body] = field(default_factory=dict)

    def copy(self) -> "Effects":
        return Effects(dict(self.values), list(self.enqueued), dict(self.blobs))


@dataclass
class Outside:
    """What a test sets up, and what it can look at afterwards."""

    config: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    job: TestJob = field(default_factory=TestJob)
    signals: dict[str, list[Body]] = field(default_factory=dict)
    on_http: Callable[[Request], Response] | None = None
    """The request's `path` is the whole URL, without its query."""
    on_sql: Callable[[str, Sequence[object]], list[dict[str, Any]]] | None = None
    requests: list[Request] = field(default_factory=list)
    statements: list[tuple[str, Sequence[object]]] = field(default_factory=list)
    progress: tuple[float, str] | None = None
    errors: list[str] = field(default_factory=list)
    """Why replies were 500s."""
    now: int = 0
    committed: Effects = field(default_factory=Effects)


class Retried(BaseException):
    """Ends the run, as a server does when a step may be tried again."""


class _Details:
    def __init__(self, job: TestJob) -> None:
        self._job = job

    def __getattr__(self, name: str) -> Callable[[], Any]:
        return lambda: sorted(self._job.headers.items()) if name == "headers" else getattr(self._job, name)


class _Source:
    def __init__(self, body: Body) -> None:
        self._body, self._file = body, io.BytesIO(body.content)

    def size(self) -> int:
        return len(self._body.content)

    def content_type(self) -> str:
        return self._body.content_type

    def read(self, most: int) -> bytes:
        return self._file.read(most)

    def seek(self, offset: int) -> None:
        self._file.seek(offset)


class _Sink:
    def __init__(self, host: "Memory", content_type: str) -> None:
        self._host, self._content_type, self._content = host, content_type, bytearray()

    def write(self, content: bytes) -> None:
        self._content += content

    def finish(self, keep_for: int | None) -> str:
        id = f"blob-{len(self._host.effects.blobs) + 1}"
        self._host.effects.blobs[id] = Body(bytes(self._content), self._content_type)
        return id


class _Session:
    def __init__(self, host: "Memory", upstream: str) -> None:
        self._host, self._upstream = host, upstream
        host.outside.statements.append(("BEGIN", ()))

    def query(self, statement: str, parameters: Sequence[object]) -> Table:
        return self._host.query(self._upstream, statement, parameters)

    def commit(self) -> None:
        self._host.outside.statements.append(("COMMIT", ()))

    def rollback(self) -> None:
        self._host.outside.statements.append(("ROLLBACK", ()))


class Memory:
    """One attempt. `steps` holds the records of its job's earlier ones."""

    def __init__(
        self, outside: Outside, steps: dict[str, Any], run_child: Callable[[Enqueued], Body | NoResult]
    ) -> None:
        self.outside, self._steps, self._run_child = outside, steps, run_child
        self.effects = outside.committed.copy()
        self.items: list[dict[str, Any]] = []
        self._names: list[str] = []
        self._waits: dict[str, int] = {}
        self._children: list[Enqueued] = []
        self._before_step = self.effects

    def commit(self) -> None:
        self.outside.committed = self.effects.copy()

    @property
    def job(self) -> Details:
        return _Details(self.outside.job)

    def report_progress(self, fraction: float, message: str) -> None:
        self.outside.progress = (fraction, message)

    def describe_failure(self, code: str, details: str) -> None:
        """A test reads these from the exception."""

    def log_error(self, message: str) -> None:
        self.outside.errors.append(message)

    def config(self) -> str:
        return json.dumps(self.outside.config)

    def secret(self, name: str) -> str:
        if name not in self.outside.secrets:
            raise CallError(f"the secret {name!r} is not set; add it to the test's `secrets`", "other")
        return self.outside.secrets[name]

    def enqueue(self, queue: str, payload: Body, options: Options | None) -> str:
        self.effects.enqueued.append(Enqueued(queue, payload, options))
        return f"job-{len(self.effects.enqueued)}"

    def send(self, request: Outgoing) -> Incoming:
        if self.outside.on_http is None:
            raise CallError("nothing answers calls; set the test's `on_http`", "denied")
        seen = Request(request.method, request.url, headers=request.headers, content=b"".join(request.content or ()))
        self.outside.requests.append(seen)
        response = self.outside.on_http(seen)
        return Incoming(response.status, response.headers, [response.content])

    def get(self, key: str) -> bytes | None:
        value, expiry = self.effects.values.get(key, (None, None))
        return value if expiry is None or expiry > self.outside.now else None

    def set(self, key: str, value: bytes, expires_in: int | None) -> None:
        self.effects.values[key] = (value, None if expires_in is None else self.outside.now + expires_in)

    def delete(self, key: str) -> None:
        self.effects.values.pop(key, None)

    def add(self, key: str, amount: int) -> None:
        value, expiry = (b"0", None) if self.get(key) is None else self.effects.values[key]
        if not value.removeprefix(b"-").isdigit() or not isinstance(amount, int):
            raise CallError(f"the counter at {key!r} and what is added to it must be whole numbers", "invalid")
        self.effects.values[key] = (b"%d" % (int(value) + amount), expiry)

    def list_keys(self, prefix: str, after: str | None) -> tuple[list[str], str | None]:
        return sorted(key for key in self.effects.values if key.startswith(prefix) and self.get(key) is not None), None

    def _is_recalled(self, name: str) -> bool:
        if name in self._names:
            raise AssertionError(f"the step {name!r} is made twice in one run, which is fatal on a server")
        self._names.append(name)
        if name in self._steps:
            self.effects = self.outside.committed.copy()
        return name in self._steps

    def _record(self, value: object) -> None:
        self._steps[self._names[-1]] = value
        self.commit()

    def begin_step(self, name: str) -> bytes | str | None:
        recalled: bytes | str | None = self._steps[name] if self._is_recalled(name) else None
        self._before_step = self.effects.copy()
        return recalled

    def finish_step(self, value: bytes) -> None:
        self._record(value)

    def fail_step(self, message: str, is_fatal: bool) -> None:
        if not is_fatal and self.outside.job.attempt < self.outside.job.max_attempts:
            raise Retried(message)
        self.effects = self._before_step
        self._record(message)

    def sleep(self, name: str, duration: int) -> None:
        if not self._is_recalled(name):
            self._record(None)
            self.outside.now += duration

    def wait_for_signal(self, name: str, timeout: int) -> Body | None:
        waits = self._waits[name] = self._waits.get(name, 0) + 1
        step = name if waits == 1 else f"{name} #{waits}"
        if not self._is_recalled(step):
            sent = self.outside.signals.get(name)
            self.outside.now += 0 if sent else timeout
            self._record(sent.pop(0) if sent else None)
        body: Body | None = self._steps[step]
        return body

    def add_child(self, queue: str, payload: Body, options: Options | None) -> None:
        self._children.append(Enqueued(queue, payload, options))

    def join(self, name: str) -> Counts:
        children, self._children = self._children, []
        if not self._is_recalled(name):
            self.commit()
            self._steps[name] = [self._run_child(child) for child in children]
            self.effects = self.outside.committed.copy()
        states = [end.state if isinstance(end, NoResult) else "done" for end in self._steps[name]]
        return Counts(*map(states.count, Counts._fields))

    def results(self, name: str, start: int) -> list[Body | NoResult]:
        return list(self._steps[name][start:])

    def open_blob(self, id: str) -> _Source:
        if id not in self.effects.blobs:
            raise CallError(f"there is no blob {id!r}", "invalid")
        return _Source(self.effects.blobs[id])

    def create_blob(self, content_type: str) -> _Sink:
        return _Sink(self, content_type)

    def query(self, upstream: str, statement: str, parameters: Sequence[object]) -> Table:
        if self.outside.on_sql is None:
            raise CallError("nothing answers statements; set the test's `on_sql`", "denied")
        self.outside.statements.append((statement, parameters))
        rows = self.outside.on_sql(statement, parameters)
        return Table(list(rows[0]) if rows else [], [[row[name] for name in rows[0]] for row in rows], len(rows))

    def begin(self, upstream: str) -> _Session:
        return _Session(self, upstream)

    def add_item(self, item: str) -> None:
        self.items.append(json.loads(item))

    add_channel = add_item

    def reject(self, id: str, cause: str) -> None:
        self.items.append({"kind": "rejected", "id": id, "cause": cause})
