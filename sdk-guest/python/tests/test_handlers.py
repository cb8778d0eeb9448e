"""The layer's rules, on the host that tests use."""

import unittest
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal

import wharfie
from wharfie import Body, CallError, Fatal, Options, Request, Response, Retry, StepFailed
from wharfie._errors import describe, is_fatal
from wharfie.testing import TestWorker


@dataclass
class Part:
    price: Decimal
    due: datetime | None
    parts: list["Part"] = field(default_factory=list)


class Payloads(unittest.TestCase):
    def test_a_payload_is_read_by_its_annotation_and_a_misfit_names_its_place(self):
        @wharfie.task
        def echo(part: Part):
            return part

        worker, due = TestWorker(echo), datetime(2030, 1, 1, tzinfo=UTC)
        self.assertEqual(worker.run({"price": 1.1, "due": due}), {"price": "1.1", "due": due.isoformat(), "parts": []})
        with self.assertRaisesRegex(Fatal, r"the payload at `parts\[0\].price` is not a number"):
            worker.run({"price": 1, "parts": [{"price": True}]})
        with self.assertRaisesRegex(Fatal, "is not JSON"):
            worker.run(b"{")

    def test_a_union_is_read_in_its_own_order_whatever_was_read_before(self):
        large = 2**60 + 1
        numbers = Body(b"[%d]" % large)
        self.assertIsInstance(numbers.json(list[float | int])[0], float)
        self.assertEqual(numbers.json(list[int | float]), [large])

    def test_handlers_that_cannot_be_called_are_refused_at_once(self):
        async def waits(): ...

        for handlers, cause in [([waits], "async"), ([lambda a, b: 0], "a and b"), ([lambda: 0, lambda: 1], "both")]:
            with self.assertRaisesRegex(TypeError, cause):
                TestWorker(*map(wharfie.task, handlers))


class Attempts(unittest.TestCase):
    def test_a_retried_job_recalls_its_steps_and_drops_what_a_failed_one_wrote(self):
        @wharfie.task(queue="flow")
        def flow(ctx):
            ctx.step("first", lambda: ctx.state.add("first"))
            with self.assertRaisesRegex(StepFailed, "ZeroDivisionError"):
                ctx.step("second", lambda: [ctx.state.add("second"), 1 / 0])
            return list(ctx.fan_out("doubles", "double", [1, 2]).results(int))

        worker = TestWorker(flow, wharfie.task(queue="double")(lambda number: number * 2))
        with self.assertRaises(Retry):
            worker.run(queue="flow")
        worker.job.attempt = worker.job.max_attempts
        self.assertEqual(worker.rerun(), [2, 4])
        self.assertEqual((worker.state("first"), worker.state("second")), (1, None))

    def test_bad_options_are_refused_before_any_job_is_added(self):
        bad = {"replace": True, "priority": 40_000, "attempts": 0, "key": 7, "tags": [7], "headers": {"a": 7}}
        for name, value in bad.items():
            with self.subTest(name), self.assertRaisesRegex((CallError, TypeError, ValueError), name.rstrip("s")):
                Options(**{name: value})

    def test_a_blob_whose_writing_fails_never_comes_to_exist(self):
        def write(ctx):
            with self.assertRaises(KeyError), ctx.blobs.create() as blob:
                blob.write(b"half")
                raise KeyError

        worker = TestWorker()
        worker.call(write)
        self.assertEqual(worker.committed.blobs, {})

    def test_a_caller_sees_its_own_mistake_but_not_the_workers(self):
        worker = TestWorker(wharfie.reply(lambda request: 1 / request.json(int)))
        replies = [worker.reply(Request("POST", content=content)) for content in (b"2", b"[]", b"0")]
        self.assertEqual([reply.status for reply in replies], [200, 400, 500])
        self.assertNotIn(b"Zero", replies[2].content)
        self.assertIn("1 / request.json(int)", worker.errors[0])


class Calls(unittest.TestCase):
    def test_text_stays_in_its_place_in_a_url(self):
        worker = TestWorker()
        worker.on_http = lambda request: Response()
        worker.call(lambda ctx: ctx.upstream("api").get("@x/{id}", path={"id": "a/b?"}, params={"q": ["&", True]}))
        [seen] = worker.requests
        self.assertEqual((seen.path, seen.raw_query), ("http://api.upstream/@x/a%2Fb%3F", "q=%26&q=true"))
        with self.assertRaisesRegex(CallError, "another path"):
            worker.call(lambda ctx: ctx.upstream("api").get("/{id}", path={"id": ".."}))

    def test_only_a_status_that_no_retry_mends_is_fatal(self):
        worker = TestWorker()
        for status, fatal in {401: False, 404: True, 429: False, 503: False}.items():
            worker.on_http = lambda request, status=status: Response(text="no\nway", status=status)
            with self.assertRaises(CallError) as caught:
                worker.call(lambda ctx: ctx.upstream("api").get("/?key=1").raise_for_status())
            self.assertEqual(is_fatal(caught.exception), fatal)
            expected = f"wharfie.CallError: GET http://api.upstream/ answered {status}: no way"
            self.assertEqual(describe(caught.exception), expected)

    def test_an_excerpt_that_is_cut_ends_with_the_mark_that_masking_goes_by(self):
        worker = TestWorker()
        worker.on_http = lambda request: Response(text="k" * 513, status=401)
        with self.assertRaisesRegex(CallError, ": k{512}…$"):
            worker.call(lambda ctx: ctx.upstream("api").get("/").raise_for_status())


class Signals(unittest.TestCase):
    def test_each_wait_for_one_signal_takes_the_oldest_that_is_left(self):
        worker = TestWorker()
        worker.signal("vote", 1)
        worker.signal("vote", 2)
        votes = worker.call(lambda ctx: [ctx.wait_for_signal("vote", 60) for _ in range(3)])
        self.assertEqual([vote and vote.json() for vote in votes], [1, 2, None])
