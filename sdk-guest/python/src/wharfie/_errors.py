"""The exceptions that end an attempt, and how any exception is told to the host."""

import os
import traceback
from collections.abc import Iterator
from typing import Literal

from ._time import Duration, milliseconds

Refusal = Literal["denied", "invalid", "too-large", "other"]

_LAYER = os.path.dirname(__file__) + os.sep
HIDDEN_FRAMES = [_LAYER, "<frozen importlib"]
"""The starts of the file names whose frames are no business of the author's."""
HIDDEN_FOLDERS: list[str] = []
"""Folders that are left off the file names in a stack."""


class Failure(Exception):
    """A failure on purpose. `code` and `details` are for programs to act on."""

    def __init__(self, message: str, *, code: str | None = None, details: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.details = details


class Retry(Failure):
    """A failure that may pass: the job is retried while it has attempts left."""


class Fatal(Failure):
    """A failure that will not pass: the job is dead at once."""


class BadRequest(Fatal):
    """The caller's mistake. A reply hook answers 400 with this text, and a job is dead at once."""


class Abandon(Exception):
    """The work is no longer wanted: the job ends `cancelled`, with this reason."""


class Snooze(Exception):
    """Run the job after `delay`, as if this attempt had not happened."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.milliseconds = milliseconds(delay)


class CallError(Exception):
    """A call that was refused or that failed. Uncaught, it is fatal only if no retry or deploy can mend it."""

    def __init__(
        self, message: str, refusal: Refusal, *, status: int | None = None, sql_state: str | None = None
    ) -> None:
        super().__init__(message)
        self.refusal = refusal
        self.status = status
        self.sql_state = sql_state


def is_fatal(error: BaseException) -> bool:
    return isinstance(error, Fatal) or (isinstance(error, CallError) and error.refusal in ("invalid", "too-large"))


def describe(error: BaseException) -> str:
    """The message, and for a failure that was not on purpose the author's stack below it."""
    if isinstance(error, Failure | Abandon):
        cause = error.__cause__
        return encodable(str(error) if cause is None else f"{error}: {describe(cause)}")
    report = traceback.TracebackException.from_exception(error)
    for part in _parts(report):
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(tuple(HIDDEN_FRAMES))]
    summary, whole = "".join(report.format_exception_only()), "".join(report.format())
    text = summary + whole.removesuffix(summary)
    for folder in HIDDEN_FOLDERS:
        text = text.replace(folder, "")
    return encodable(text.replace(f"{__name__}.", "wharfie.").rstrip())


def _parts(report: traceback.TracebackException) -> Iterator[traceback.TracebackException]:
    waiting = [report]
    while waiting:
        part = waiting.pop()
        yield part
        waiting += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))


def encodable(text: str) -> str:
    """The host takes only UTF-8, which has no lone surrogates."""
    return text.encode(errors="backslashreplace").decode()
