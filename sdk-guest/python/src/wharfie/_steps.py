"""Durable steps, sleeps, signals and awaited children. The host keeps the records and does the waiting."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from . import _json
from ._errors import Abandon, Failure, Fatal, Snooze, describe, is_fatal
from ._host import Counts, Host, NoResult, Options
from ._messages import Body, to_body
from ._time import Duration, milliseconds

T = TypeVar("T")


class StepFailed(Fatal):
    """A step has failed for good. Every later run of the job gets the same text."""


class ChildFailed(Fatal):
    """A child that ended with no result. Its `state` is `dead`, `cancelled` or `expired`."""

    def __init__(self, id: str, state: str, message: str) -> None:
        super().__init__(f"child job {id} is {state}: {message}")
        self.id = id
        self.state = state
        self.message = message


@dataclass(frozen=True)
class Child:
    """A job for `Context.join` to add."""

    queue: str
    payload: object = None
    options: Options | None = None


class Joined:
    """Children that have all ended. Iterating gives each one's result or failure, in the order of their adding."""

    def __init__(self, host: Host, name: str, counts: Counts) -> None:
        self._host = host
        self._name = name
        self.counts = counts

    def __iter__(self) -> Iterator[Body | ChildFailed]:
        start = 0
        while page := self._host.results(self._name, start):
            start += len(page)
            yield from (ChildFailed(*each) if isinstance(each, NoResult) else each for each in page)

    @overload
    def results(self) -> Iterator[Any]: ...
    @overload
    def results(self, into: type[T]) -> Iterator[T]: ...
    def results(self, into: Any = Any) -> Iterator[Any]:
        """Reads each result as JSON. Raises `ChildFailed` at the first child that has none."""
        for each in self:
            if isinstance(each, ChildFailed):
                raise each
            yield _json.load(each.content, into, f"a result of step {self._name!r}")


def report_code(host: Host, error: BaseException) -> None:
    if isinstance(error, Failure) and error.code is not None:
        host.describe_failure(error.code, _json.dump(error.details, "a failure's details").decode())


class Steps:
    """A job that waits or fails runs again from its start, and recalls the steps that it has made.

    Each method makes one step, whose `name` is used once in a run.
    """

    _host: Host

    @overload
    def step(self, name: str, body: Callable[[], object]) -> Any: ...
    @overload
    def step(self, name: str, body: Callable[[], T], *, into: type[T]) -> T: ...
    def step(self, name: str, body: Callable[[], object], *, into: object = Any) -> Any:
        """Runs `body` unless it has finished before, and gives its value as JSON keeps it.

        If `body` fails and may be retried, the attempt ends here. Otherwise this raises `StepFailed`.
        """
        subject = f"the value of step {name!r}"
        recalled = self._host.begin_step(name)
        if isinstance(recalled, str):
            raise StepFailed(recalled)
        if recalled is not None:
            return _json.load(recalled, into, subject)
        try:
            recorded = _json.dump(body(), subject)
            # Even the first run gets the value as it was recorded, so that later ones see no other.
            value = _json.load(recorded, into, subject)
        except (Snooze, Abandon):
            raise
        except Exception as error:
            message = describe(error)
            report_code(self._host, error)
            self._host.fail_step(message, is_fatal(error))
            raise StepFailed(message) from None
        self._host.finish_step(recorded)
        return value

    def sleep(self, name: str, duration: Duration) -> None:
        """Waits until `duration` after the job first came here. Meanwhile it holds no sandbox."""
        self._host.sleep(name, milliseconds(duration))

    def wait_for_signal(self, name: str, timeout: Duration) -> Body | None:
        """Gives the signal's body, or `None` if `timeout` passes first. A signal that came earlier counts."""
        return self._host.wait_for_signal(name, milliseconds(timeout))

    @overload
    def call(self, name: str, queue: str, payload: object = None, options: Options | None = None) -> Any: ...
    @overload
    def call(
        self, name: str, queue: str, payload: object = None, options: Options | None = None, *, into: type[T]
    ) -> T: ...
    def call(
        self, name: str, queue: str, payload: object = None, options: Options | None = None, *, into: Any = Any
    ) -> Any:
        """Adds a job to `queue`, waits for it, and gives its result. Raises `ChildFailed` if it has none."""
        return next(self.join(name, [Child(queue, payload, options)]).results(into))

    def fan_out(self, name: str, queue: str, payloads: Iterable[object], options: Options | None = None) -> Joined:
        """Adds a job to `queue` for each of `payloads`, and waits until all of them have ended."""
        return self.join(name, (Child(queue, payload, options) for payload in payloads))

    def join(self, name: str, children: Iterable[Child]) -> Joined:
        """Like `fan_out`, for children that each have their own queue and options."""
        # All are encoded first, so that a failure leaves none behind for the next join.
        for child, payload in [(child, to_body(child.payload, "a child's payload")) for child in children]:
            self._host.add_child(child.queue, payload, child.options)
        return Joined(self._host, name, self._host.join(name))
