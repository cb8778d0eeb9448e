"""Runs handlers natively, with no WebAssembly and no server. As on a server, an attempt that raises commits nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from .. import _json
from .._context import Context
from .._errors import Abandon, Retry, describe
from .._handlers import Again, Handlers
from .._host import NoResult
from .._messages import BYTES, JSON, Body, Request, Response, to_body
from .._time import Duration, milliseconds
from ..connectors import Binary, Channel, Connector, Next, Page
from ._memory import Enqueued, Memory, Outside, Retried, TestJob

__all__ = ["Enqueued", "TestJob", "TestWorker"]

T = TypeVar("T")


class TestWorker(Outside):
    """A worker of these marked `handlers`. It checks neither the manifest nor limits, and looks for no twins."""

    __test__ = False

    def __init__(
        self, *handlers: object, config: dict[str, Any] | None = None, secrets: dict[str, str] | None = None
    ) -> None:
        super().__init__(config or {}, secrets or {})
        self._handlers = Handlers(handlers)
        self._steps: dict[str, Any] = {}
        self._cursors: dict[str, str] = {}

    def run(self, payload: object = None, *, queue: str | None = None) -> Any:
        """Runs a new job, and gives its result: JSON parsed, or a `Body`, or an `Again`. Raises what the handler does.

        Sleeps pass at once, and awaited children run on the spot. `queue` may be left out if there is one task.
        """
        if queue is None:
            queue = (next(iter(self._handlers.tasks)) if len(self._handlers.tasks) == 1 else None) or "test"
        self._last, self._steps = Enqueued(queue, to_body(payload, "the payload"), None), {}
        self.job.content_type, self.job.checkpoint = self._last.payload.content_type, None
        return self.rerun()

    def rerun(self) -> Any:
        """Runs the last job again, with the steps that it has made or the checkpoint that it has left."""
        result = self._attempt(self._last, self._steps)
        if isinstance(result, Again):
            self._steps, self.job.checkpoint = {}, _json.dump(result.checkpoint, "the checkpoint")
        return result.json() if isinstance(result, Body) and result.content_type == JSON else result

    def call(self, function: Callable[[Context], T]) -> T:
        """Runs any function as an attempt: to set up or read state and blobs, say."""
        return self._commit(lambda host: function(Context(host)), {})

    def reply(self, request: Request) -> Response:
        host = Memory(self, {}, self._run_child)
        response = self._handlers.answer(host, request)
        if response.status < 500:
            host.commit()
        return response

    def state(self, key: str) -> Any:
        return self.call(lambda ctx: ctx.state.get(key))

    def blob(self, id: str) -> Body:
        return self.committed.blobs[id]

    @property
    def enqueued(self) -> list[Enqueued]:
        return self.committed.enqueued

    def signal(self, name: str, body: object = None) -> None:
        """Each wait takes the oldest signal of its name, or else times out."""
        self.signals.setdefault(name, []).append(to_body(body, "the signal"))

    def advance(self, duration: Duration) -> None:
        """Lets keys expire."""
        self.now += milliseconds(duration)

    def synchronise(self, channel: Channel | None = None) -> list[dict[str, Any]]:
        """Reads every page since the last call, and gives the items as JSON."""
        wanted, connector = channel or Channel(), self._connector()
        return self._read(lambda ctx, page: connector.synchronise(ctx, wanted, page), self._cursors, wanted.id)

    def discover(self) -> list[dict[str, Any]]:
        return self._read(self._connector().discover, {}, "")

    def fetch(self, record: dict[str, Any], binary: str) -> Body:
        """The bytes of one of the binaries of a record that `synchronise` gave."""
        [listed] = [each for each in record["binaries"] if each["id"] == binary]
        wanted = replace(_json.convert(listed, Binary), record=record["id"], record_version=record.get("version"))

        def write(ctx: Context) -> str:
            with ctx.blobs.create(wanted.content_type or BYTES) as out:
                self._connector().fetch(ctx, wanted, out)
            return out.id

        return self.blob(self.call(write))

    def _connector(self) -> Connector:
        if self._handlers.connector is None:
            raise TypeError("give `TestWorker` the class that is marked with @wharfie.connector")
        return self._handlers.connector()

    def _read(self, read: Callable[[Context, Page], Next], cursors: dict[str, str], id: str) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        while True:
            host, before = Memory(self, {}, self._run_child), cursors.get(id)
            next = read(Context(host), Page(host, before))
            if next.cursor is not None:
                cursors[id] = _json.dump(next.cursor, "the cursor").decode()
            if next.has_more and cursors.get(id) == before:
                raise AssertionError("a page says that there is more, but its cursor has not changed")
            host.commit()
            items += host.items
            if not next.has_more:
                return items

    def _commit(self, attempt: Callable[[Memory], T], steps: dict[str, Any]) -> T:
        host = Memory(self, steps, self._run_child)
        try:
            value = attempt(host)
        except Retried as retried:
            raise Retry(str(retried)) from None
        host.commit()
        return value

    def _attempt(self, job: Enqueued, steps: dict[str, Any]) -> Body | Again:
        return self._commit(lambda host: self._handlers.run(host, job.queue, job.payload.content), steps)

    def _run_child(self, child: Enqueued) -> Body | NoResult:
        """A child gets one try."""
        parent = self.job
        self.job = TestJob(id="child", content_type=child.payload.content_type, max_attempts=1)
        try:
            while isinstance(result := self._attempt(child, {}), Again):
                self.job.checkpoint = _json.dump(result.checkpoint, "the checkpoint")
            return result
        except Exception as error:
            return NoResult("child", "cancelled" if isinstance(error, Abandon) else "dead", describe(error))
        finally:
            self.job = parent
