"""What the exports share: the worker's handlers, and the state that must not come from the snapshot."""

import random
import weakref

from .._errors import CallError, describe
from .._handlers import Handlers
from .._steps import report_code
from .host import Server

HOST = Server()

_unseeded: weakref.WeakSet[random.Random] = weakref.WeakSet()
_seed = random.Random.seed


def watch_generators() -> None:
    """Notes each `random.Random()` that is made before the snapshot with no seed. Every job would repeat it."""

    def seed(self: random.Random, a: int | float | str | bytes | None = None, version: int = 2) -> None:
        _seed(self, a, version)
        if a is None:
            _unseeded.add(self)
        else:
            _unseeded.discard(self)

    setattr(random.Random, "seed", seed)  # noqa: B010


class Export:
    handlers: Handlers
    generators: list[random.Random]

    @staticmethod
    def prepare(handlers: Handlers) -> None:
        setattr(random.Random, "seed", _seed)  # noqa: B010
        Export.handlers, Export.generators = handlers, list(_unseeded)

    def start(self) -> None:
        while self.generators:
            self.generators.pop().seed()


def tell(error: BaseException) -> str:
    """Gives the host a failure's code, and returns its message."""
    try:
        report_code(HOST, error)
    except (CallError, TypeError) as refused:
        HOST.log_error(f"the failure's code was left out: {refused}")
    return describe(error)
