"""Reads an iCalendar feed, and posts a reminder to a chat shortly before each meeting.

A meeting that is moved, cancelled or removed gets no stale reminder. Repeats (`RRULE`) are not expanded.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import wharfie
from icalendar import Calendar
from wharfie import Context, Options

logger = logging.getLogger(__name__)


@dataclass
class Settings:
    feed: str
    minutes_ahead: int
    time_zone: str


@dataclass
class Meeting:
    uid: str
    title: str
    start: datetime


@wharfie.task(queue="calendar")
def refresh(ctx: Context) -> int:
    """Returns how many reminders it has planned."""
    settings = ctx.config_as(Settings)
    feed = ctx.upstream("calendar").get(settings.feed).raise_for_status().content
    meetings = {meeting.uid: meeting for meeting in upcoming(feed, ZoneInfo(settings.time_zone))}
    known = ctx.state.get("meetings", {}, into=dict[str, Meeting])
    changed = [meeting for meeting in meetings.values() if known.get(meeting.uid) != meeting]
    for meeting in changed:
        ctx.enqueue("reminders", meeting, Options(at=meeting.start - timedelta(minutes=settings.minutes_ahead)))
    ctx.state.set("meetings", meetings)
    logger.info("%d meetings ahead, of which %d are new or changed", len(meetings), len(changed))
    return len(changed)


@wharfie.task(queue="reminders")
def remind(ctx: Context, meeting: Meeting) -> None:
    if ctx.state.get("meetings", {}, into=dict[str, Meeting]).get(meeting.uid) != meeting:
        raise wharfie.Abandon("the meeting has changed or begun")
    start = meeting.start.astimezone(ZoneInfo(ctx.config_as(Settings).time_zone))
    message = {"text": f"{meeting.title} starts at {start:%H:%M}"}
    headers = {"Idempotency-Key": ctx.job.idempotency_key}
    ctx.upstream("chat").post("/messages", json=message, headers=headers).raise_for_status()


def upcoming(feed: bytes, zone: ZoneInfo) -> Iterator[Meeting]:
    for event in Calendar.from_ical(feed).walk("VEVENT"):
        start = event.decoded("DTSTART", None)
        # An event that lasts all day has only a date.
        if isinstance(start, datetime) and "UID" in event and event.get("STATUS") != "CANCELLED":
            start = start.replace(tzinfo=start.tzinfo or zone).astimezone(UTC)
            if start > datetime.now(UTC):
                yield Meeting(str(event["UID"]), str(event.get("SUMMARY", "A meeting")), start)
