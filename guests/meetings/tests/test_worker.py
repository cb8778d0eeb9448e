import unittest
from datetime import UTC, datetime

from wharfie import Abandon, Response
from wharfie.testing import TestWorker
from worker import refresh, remind


def feed(start):
    event = f"BEGIN:VEVENT\nUID:1\nSUMMARY:Review\nDTSTART;TZID=Asia/Tokyo:{start}\nEND:VEVENT"
    return lambda request: Response(text=f"BEGIN:VCALENDAR\n{event}\nEND:VCALENDAR\n")


class Reminders(unittest.TestCase):
    def test_a_meeting_that_moves_is_announced_only_for_its_new_time(self):
        worker = TestWorker(refresh, remind, config={"feed": "/a.ics", "minutes_ahead": 10, "time_zone": "UTC"})
        worker.on_http = feed("20990101T180000")
        self.assertEqual([worker.run(queue="calendar") for _ in range(2)], [1, 0])
        worker.on_http = feed("20990101T190000")
        worker.run(queue="calendar")

        stale, fresh = worker.enqueued
        self.assertEqual(fresh.options.at, datetime(2099, 1, 1, 9, 50, tzinfo=UTC))
        with self.assertRaises(Abandon):
            worker.run(stale.payload, queue="reminders")
        worker.run(fresh.payload, queue="reminders")
        self.assertEqual(worker.requests[-1].json(), {"text": "Review starts at 10:00"})
