"""Python's values to and from those of the `sql` interface."""

import json
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from uuid import UUID

from wit_world.imports import sql

from .. import _json
from .._checks import text
from .._host import Table
from .refusals import refusable


@refusable
def query(upstream: str, statement: str, parameters: Sequence[object]) -> Table:
    values = list(map(_parameter, parameters))
    return _table(sql.query(text(upstream, "an upstream's name"), text(statement, "a statement"), values))


class Transaction:
    def __init__(self, upstream: str) -> None:
        self._open = sql.Transaction.begin(text(upstream, "an upstream's name"))

    @refusable
    def query(self, statement: str, parameters: Sequence[object]) -> Table:
        return _table(self._open.query(text(statement, "a statement"), list(map(_parameter, parameters))))

    @refusable
    def commit(self) -> None:
        sql.Transaction.commit(self._open)

    def rollback(self) -> None:
        self._open.__exit__(None, None, None)


def _parameter(value: object) -> sql.Value:
    match value:
        case None:
            return sql.Value_Null()
        case Enum():
            return _parameter(value.value)
        case bool():
            return sql.Value_Boolean(value)
        case int() if -(2**63) <= value < 2**63:
            return sql.Value_Integer(value)
        case float():
            return sql.Value_Float(value)
        case str() | int() | Decimal() | UUID():
            return sql.Value_Text(text(str(value), "a parameter"))
        case date() | time():
            return sql.Value_Text(value.isoformat())
        case bytes() | bytearray() | memoryview():
            return sql.Value_Bytes(bytes(value))
    return sql.Value_Json(_json.dump(value, "a parameter").decode())


def _table(rows: sql.Rows) -> Table:
    kinds = [column.type_name for column in rows.columns]
    cells = [list(map(_cell, row, kinds)) for row in rows.rows]
    return Table([column.name for column in rows.columns], cells, rows.affected)


def _cell(value: sql.Value, kind: str) -> object:
    if isinstance(value, sql.Value_Null):
        return None
    if isinstance(value, sql.Value_Json):
        return json.loads(value.value)
    if kind == "numeric" and isinstance(value, sql.Value_Text):
        return Decimal(value.value)
    return value.value
