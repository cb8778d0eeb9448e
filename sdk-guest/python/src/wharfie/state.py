"""The worker's own key-value store. Writes commit with the attempt, or not at all."""

from collections.abc import Iterator
from typing import Any, TypeVar, overload

from . import _json
from ._host import Host
from ._time import Duration, milliseconds_if_any

T = TypeVar("T")


class State:
    """Values are JSON, but for `get_bytes` and `set_bytes`."""

    def __init__(self, host: Host) -> None:
        self._host = host

    @overload
    def get(self, key: str, default: object = None) -> Any: ...
    @overload
    def get(self, key: str, *, into: type[T]) -> T | None: ...
    @overload
    def get(self, key: str, default: T, *, into: type[T]) -> T: ...
    def get(self, key: str, default: object = None, *, into: object = Any) -> Any:
        value = self._host.get(key)
        return default if value is None else _json.load(value, into, f"the state at {key!r}")

    def get_bytes(self, key: str) -> bytes | None:
        return self._host.get(key)

    def set(self, key: str, value: object, *, expires_in: Duration | None = None) -> None:
        self.set_bytes(key, _json.dump(value), expires_in=expires_in)

    def set_bytes(self, key: str, value: bytes, *, expires_in: Duration | None = None) -> None:
        self._host.set(key, value, milliseconds_if_any(expires_in))

    def delete(self, key: str) -> None:
        self._host.delete(key)

    def add(self, key: str, amount: int = 1) -> None:
        """Adds to a counter. If this attempt has not read the key, that never conflicts."""
        self._host.add(key, amount)

    def keys(self, prefix: str = "") -> Iterator[str]:
        """The keys that start with `prefix`, in byte order. A listing is not checked at the commit."""
        after = None
        while True:
            keys, after = self._host.list_keys(prefix, after)
            yield from keys
            if after is None:
                return

    def __contains__(self, key: str) -> bool:
        return self._host.get(key) is not None
