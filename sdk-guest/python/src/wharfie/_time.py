"""Lengths of time, as authors give them and as the host takes them."""

import math
from datetime import timedelta

Duration = timedelta | float
"""A `timedelta`, or a number of seconds."""

_LONGEST = 2**64 - 1


def milliseconds(duration: Duration) -> int:
    """A time that has passed counts as none, so that `deadline - now` needs no check."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    return math.ceil(min(max(round(seconds * 1000, 3), 0), _LONGEST))


def milliseconds_if_any(duration: Duration | None) -> int | None:
    return None if duration is None else milliseconds(duration)
