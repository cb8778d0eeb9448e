"""Connectors: workers that read a source of content page by page.

A page's items, its cursor and the call's state writes commit together, and only if the call returns.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar, overload

from . import _json
from ._context import Context
from ._errors import CallError, encodable
from ._host import Host
from ._messages import Request
from ._time import Duration, milliseconds
from .blobs import Writer

T = TypeVar("T")
Metadata = Mapping[str, str | float | bool | datetime]


@dataclass
class Binary:
    """Bytes that belong to a record. The host fills in the `record` fields; only `fetch` sees the `locator`."""

    id: str
    _: KW_ONLY
    name: str | None = None
    content_type: str | None = None
    size: int | None = None
    locator: str | None = None
    record: str | None = None
    record_version: str | None = None
    record_modified_at: datetime | None = None


@dataclass
class Entry:
    """A record or an aggregation. Its `version` changes whenever its content does."""

    id: str
    title: str
    _: KW_ONLY
    version: str | None = None
    parent: str | None = None
    location: str | None = None
    author: str | None = None
    content_type: str | None = None
    size: int | None = None
    created_at: datetime | None = None
    created_by: str | None = None
    modified_at: datetime | None = None
    modified_by: str | None = None
    metadata: Metadata = field(default_factory=dict)
    binaries: Sequence[Binary] = ()


@dataclass
class AuditEvent:
    """Something that happened to a record."""

    id: str
    record: str
    action: str
    _: KW_ONLY
    at: datetime | None = None
    description: str | None = None
    user_id: str | None = None
    user_name: str | None = None
    metadata: Metadata = field(default_factory=dict)


@dataclass
class Channel:
    """A slice of a source that has a cursor of its own."""

    id: str = ""
    title: str = ""
    metadata: Metadata = field(default_factory=dict)


@dataclass
class Disposal:
    """A record that is to be destroyed in its source."""

    id: str
    version: str | None = None
    location: str | None = None
    metadata: Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Next:
    """Where the call after a page goes on. With no `cursor`, it stays as it is."""

    cursor: object = None
    _: KW_ONLY
    has_more: bool = False
    """Whether there is more to read at once. If so, the cursor must have changed."""
    delay: Duration | None = None
    """The wait before the next call, in place of the usual one."""


class BackOff(Exception):
    """The source asks to be left alone for a while. This costs no retry."""

    def __init__(self, delay: Duration, scope: Literal["channel", "connection", "connector"] = "channel") -> None:
        if scope not in ("channel", "connection", "connector"):
            raise ValueError(f"a back-off pauses a channel, a connection or a connector, not {scope!r}")
        super().__init__(delay, scope)
        self.milliseconds = milliseconds(delay)
        self.scope = scope


class Gone(Exception):
    """The channel, binary or record is not there any more."""


class Unsupported(Exception):
    """The connector does not do this."""


class Page:
    """The page that a call is filling. What is malformed becomes a dead letter, and the rest goes on."""

    def __init__(self, host: Host, cursor: str | None) -> None:
        self._host = host
        self._cursor = cursor

    @overload
    def cursor(self) -> Any: ...
    @overload
    def cursor(self, into: type[T]) -> T | None: ...
    def cursor(self, into: object = Any) -> Any:
        """What the last page returned. `None` means "send everything"."""
        return None if self._cursor is None else _json.load(self._cursor, into, "the cursor")

    def record(self, entry: Entry) -> None:
        self._add("record", entry)

    def aggregation(self, entry: Entry) -> None:
        self._add("aggregation", entry)

    def audit_event(self, event: AuditEvent) -> None:
        self._add("audit-event", event)

    def removal(self, id: str) -> None:
        self._host.add_item(_json.dump({"kind": "removal", "id": id}).decode())

    def channel(self, channel: Channel) -> None:
        """Only for `discover`."""
        self._host.add_channel(_json.dump(to_wire(channel)).decode())

    def reject(self, id: str, cause: str) -> None:
        """Makes a dead letter for an item that cannot be read."""
        self._host.reject(encodable(id), encodable(cause))

    def _add(self, kind: str, item: Entry | AuditEvent) -> None:
        try:
            text = _json.dump({"kind": kind, **to_wire(item)}, "the item").decode()
        except CallError as error:
            self.reject(str(item.id), str(error))
        else:
            self._host.add_item(text)


class Connector:
    """The part of a connector that talks to its source. Mark the subclass with `@wharfie.connector`."""

    def synchronise(self, ctx: Context, channel: Channel, page: Page) -> Next:
        """Adds a page of what has changed in `channel` since the page's cursor. Only this is required."""
        raise NotImplementedError

    def discover(self, ctx: Context, page: Page) -> Next:
        """Adds a page of channels. Without this, there is one channel."""
        raise Unsupported

    def backfill(
        self, ctx: Context, channel: Channel, since: datetime | None, until: datetime | None, page: Page
    ) -> Next:
        """Adds a page of what `channel` has from `since` up to, but not at, `until`."""
        raise Unsupported

    def fetch(self, ctx: Context, binary: Binary, out: Writer) -> None:
        """Writes the bytes of `binary`, which stream to the blob store."""
        raise Unsupported

    def dispose(self, ctx: Context, record: Disposal) -> None:
        """Destroys a record in the source. Check its `version` first."""
        raise Unsupported

    def notify(self, ctx: Context, notification: Request) -> list[str] | None:
        """The ids of the channels to read at once, or `None` for all of them."""
        return None


def to_wire(item: Binary | Entry | AuditEvent | Channel) -> dict[str, object]:
    values = {each.name: getattr(item, each.name) for each in dataclasses.fields(item)}
    values["binaries"] = [to_wire(binary) for binary in values.get("binaries", ())] or None
    values["metadata"] = [_property(*pair) for pair in values.get("metadata", {}).items()] or None
    return {name: value for name, value in values.items() if value is not None}


def _property(name: str, value: object) -> dict[str, object]:
    kinds: list[tuple[type, str]] = [(bool, "boolean"), (int, "number"), (float, "number"), (datetime, "time")]
    kind = next((kind for each, kind in kinds if isinstance(value, each)), "text")
    return {"name": name, "type": kind, "value": value}


def from_wire(text: str, into: type[T]) -> T:
    values = _json.parse(text)
    metadata = {
        each["name"]: datetime.fromisoformat(each["value"]) if each["type"] == "time" else each["value"]
        for each in values.pop("metadata", ())
    }
    item = _json.convert(values, into)
    if isinstance(item, Channel | Disposal):
        item.metadata = metadata
    return item
