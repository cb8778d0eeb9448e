"""Bytes too large for a payload, as ordinary binary files."""

import io
from types import TracebackType
from typing import TYPE_CHECKING

from ._host import Host, Sink, Source
from ._messages import BYTES
from ._time import Duration, milliseconds_if_any

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

PIECE_BYTES = 64 * 1024


class _RawReader(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        piece = self._source.read(len(view))
        view[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size())[whence]
        if position < 0:
            raise OSError("cannot seek to before the start of a blob")
        self._source.seek(position)
        self._position = position
        return position


class Reader(io.BufferedReader):
    """A blob that is open for reading and seeking."""

    def __init__(self, source: Source) -> None:
        super().__init__(_RawReader(source), PIECE_BYTES)
        self.size = source.size()
        self.content_type = source.content_type()


class Writer(io.BufferedIOBase):
    """A new blob. Closing finishes it and gives it an `id`; leaving its `with` by an exception leaves nothing."""

    def __init__(self, sink: Sink, keep_for: int | None) -> None:
        self._sink: Sink | None = sink
        self._keep_for = keep_for
        self._pending = bytearray()
        self._written = 0
        self._id: str | None = None

    @property
    def id(self) -> str:
        if self._id is None:
            raise ValueError("a blob has no id until it is finished; read `id` after its `with` block")
        return self._id

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, buffer: "ReadableBuffer") -> int:
        if self._sink is None:
            raise ValueError("the blob is closed")
        view = memoryview(buffer)
        self._pending += view
        self._written += view.nbytes
        if len(self._pending) >= PIECE_BYTES:
            self._sink.write(bytes(self._pending))
            self._pending.clear()
        return view.nbytes

    def close(self) -> None:
        sink, self._sink = self._sink, None
        super().close()
        if sink is not None:
            sink.write(bytes(self._pending))
            self._id = sink.finish(self._keep_for)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, stack: TracebackType | None
    ) -> None:
        if error is not None:
            self._sink = None
        self.close()

    def __del__(self) -> None:
        """Other files close here, which would let a part pass for the whole."""


class Blobs:
    def __init__(self, host: Host) -> None:
        self._host = host

    def open(self, id: str) -> Reader:
        return Reader(self._host.open_blob(id))

    def create(self, content_type: str = BYTES, *, keep_for: Duration | None = None) -> Writer:
        """Others see the blob once the attempt commits. `keep_for` keeps it even if nothing names it."""
        return Writer(self._host.create_blob(content_type), milliseconds_if_any(keep_for))

    def put(self, content: bytes, content_type: str = BYTES, *, keep_for: Duration | None = None) -> str:
        """Makes a blob and returns its id."""
        sink = self._host.create_blob(content_type)
        sink.write(content)
        return sink.finish(milliseconds_if_any(keep_for))
