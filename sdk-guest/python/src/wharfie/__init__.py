"""Write Wharfie workers in Python.

import wharfie

@wharfie.task
def greet(ctx: wharfie.Context, name: str) -> str:
    ctx.state.add("greeted", 1)
    return f"Hello, {name}!"
"""

from ._context import Context, Job
from ._errors import Abandon, BadRequest, CallError, Fatal, Retry, Snooze
from ._handlers import Again, connector, reply, task
from ._host import Options
from ._messages import Body, Headers, Request, Response
from ._steps import Child, ChildFailed, Joined, StepFailed

__all__ = [
    "Abandon",
    "Again",
    "BadRequest",
    "Body",
    "CallError",
    "Child",
    "ChildFailed",
    "Context",
    "Fatal",
    "Headers",
    "Job",
    "Joined",
    "Options",
    "Request",
    "Response",
    "Retry",
    "Snooze",
    "StepFailed",
    "connector",
    "reply",
    "task",
]
