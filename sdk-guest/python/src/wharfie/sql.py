"""Queries to a PostgreSQL upstream. They are no part of the attempt's commit: a retried job makes them again."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from . import _json
from ._errors import CallError
from ._host import Host, Table

T = TypeVar("T")


class Statements:
    """Runs statements whose `$1`, `$2`, … stand for the further arguments."""

    def __init__(self, run: Callable[[str, Sequence[object]], Table]) -> None:
        self._run = run

    def execute(self, statement: str, *parameters: object) -> int:
        """Returns how many rows the statement changed."""
        return self._run(statement, parameters).affected

    def query(self, statement: str, *parameters: object) -> list[dict[str, Any]]:
        """Returns the rows, each by the names of its columns."""
        table = self._run(statement, parameters)
        return [dict(zip(table.columns, row, strict=True)) for row in table.rows]

    def query_as(self, into: type[T], statement: str, *parameters: object) -> list[T]:
        """Reads each row into a dataclass or a `TypedDict`."""
        try:
            return [_json.convert(row, into) for row in self.query(statement, *parameters)]
        except _json.Mismatch as mismatch:
            raise CallError(f"a row {mismatch}", "invalid") from None

    def value(self, statement: str, *parameters: object) -> Any:
        """Returns the first column of the first row, or `None` if there is no row."""
        rows = self._run(statement, parameters).rows
        return rows[0][0] if rows else None


class Database(Statements):
    """Each statement commits by itself, unless it is made in a `transaction`."""

    def __init__(self, host: Host, upstream: str) -> None:
        super().__init__(functools.partial(host.query, upstream))
        self._begin = functools.partial(host.begin, upstream)

    @contextmanager
    def transaction(self) -> Iterator[Statements]:
        """Commits at the end of the `with` block, and rolls back if an exception leaves it."""
        session, is_open = self._begin(), True

        def run(statement: str, parameters: Sequence[object]) -> Table:
            if not is_open:
                raise CallError("the transaction has ended; use it within its `with` block", "invalid")
            return session.query(statement, parameters)

        try:
            yield Statements(run)
        except BaseException:
            session.rollback()
            raise
        finally:
            is_open = False
        session.commit()
