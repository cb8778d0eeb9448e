"""The export `wharfie:worker/source`."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from componentize_py_types import Err
from wit_world.exports import source
from wit_world.imports import wharfie_worker_types as types

from .. import _json
from .._checks import text
from .._context import Context
from .._errors import Abandon, Snooze, is_fatal
from .._messages import BYTES, Request
from .._time import milliseconds_if_any
from ..connectors import BackOff, Binary, Channel, Connector, Disposal, Gone, Next, Page, Unsupported, from_wire
from .export import HOST, Export, tell

T = TypeVar("T")


class Source(Export):
    def discover(self, cursor: str | None) -> source.Next:
        return self._call(lambda connector, ctx: _next(connector.discover(ctx, Page(HOST, cursor))))

    def synchronise(self, channel: str, cursor: str | None) -> source.Next:
        def read(connector: Connector, ctx: Context) -> source.Next:
            return _next(connector.synchronise(ctx, from_wire(channel, Channel), Page(HOST, cursor)))

        return self._call(read)

    def backfill(self, channel: str, since: str | None, until: str | None, cursor: str | None) -> source.Next:
        def read(connector: Connector, ctx: Context) -> source.Next:
            start, end = (None if time is None else datetime.fromisoformat(time) for time in (since, until))
            return _next(connector.backfill(ctx, from_wire(channel, Channel), start, end, Page(HOST, cursor)))

        return self._call(read)

    def fetch(self, binary: str) -> str:
        def write(connector: Connector, ctx: Context) -> str:
            wanted = from_wire(binary, Binary)
            with ctx.blobs.create(wanted.content_type or BYTES) as blob:
                connector.fetch(ctx, wanted, blob)
            return blob.id

        return self._call(write)

    def dispose(self, disposal: str) -> None:
        self._call(lambda connector, ctx: connector.dispose(ctx, from_wire(disposal, Disposal)))

    def notify(self, notification: types.Body, headers: list[tuple[str, str]]) -> list[str] | None:
        def wake(connector: Connector, ctx: Context) -> list[str] | None:
            all_headers = [("content-type", notification.content_type), *headers]
            ids = connector.notify(ctx, Request("POST", headers=all_headers, content=notification.bytes))
            return None if ids is None else [text(id, "a channel's id") for id in ids]

        return self._call(wake)

    def _call(self, call: Callable[[Connector, Context], T]) -> T:
        try:
            self.start()
            if self.handlers.connector is None:
                raise Unsupported
            return call(self.handlers.connector(), Context(HOST))
        except BaseException as error:
            stop = _stop(error)
        raise Err(stop)


def _next(next: object) -> source.Next:
    if not isinstance(next, Next):
        raise TypeError(f"a page's function must return a `Next`, not `{type(next).__name__}`")
    cursor = None if next.cursor is None else _json.dump(next.cursor, "the cursor").decode()
    return source.Next(cursor, bool(next.has_more), milliseconds_if_any(next.delay))


def _stop(error: BaseException) -> source.Stop:
    match error:
        case BackOff():
            return source.Stop_BackOff(source.Pause(source.Scope[error.scope.upper()], error.milliseconds))
        case Snooze():
            return source.Stop_BackOff(source.Pause(source.Scope.CHANNEL, error.milliseconds))
        case Gone():
            return source.Stop_Gone()
        case Unsupported():
            return source.Stop_Unsupported()
    is_lasting = is_fatal(error) or isinstance(error, Abandon)
    return source.Stop_Fatal(tell(error)) if is_lasting else source.Stop_Retry(tell(error))
