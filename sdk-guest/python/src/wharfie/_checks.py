"""Checks on what crosses to the host. The bindings trap on a value of another type, with no stack to show."""

from ._errors import CallError


def text(value: object, subject: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{subject} must be a `str`, not `{type(value).__name__}`")
    if not value.isascii():
        value.encode()  # Raises for a lone surrogate.
    return value


def binary(value: object, subject: str) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"{subject} must be `bytes`, not `{type(value).__name__}`")
    return bytes(value)


def whole(value: object, subject: str, least: int = -(2**63), most: int = 2**63 - 1) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise CallError(f"{subject} must be a whole number from {least} to {most}", "invalid")
    return int(value)
