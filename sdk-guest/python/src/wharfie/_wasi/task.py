"""The export `wharfie:worker/task`."""

from wit_world.exports import task

from .. import _json
from .._errors import Abandon, Snooze, describe, is_fatal
from .._handlers import Again
from .._time import milliseconds
from .export import HOST, Export, tell
from .host import to_wit


class Task(Export):
    def run(self, queue: str, payload: bytes) -> task.Outcome:
        try:
            self.start()
            result = self.handlers.run(HOST, queue, payload)
            if isinstance(result, Again):
                checkpoint = _json.dump(result.checkpoint, "the checkpoint")
                return task.Outcome_Again(task.Continuation(milliseconds(result.delay), checkpoint))
            return task.Outcome_Done(to_wit(result))
        except Snooze as snooze:
            return task.Outcome_Snooze(snooze.milliseconds)
        except Abandon as abandon:
            return task.Outcome_Abandon(describe(abandon))
        except BaseException as error:
            return task.Outcome_Fatal(tell(error)) if is_fatal(error) else task.Outcome_Retry(tell(error))
