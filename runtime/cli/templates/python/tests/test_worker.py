import unittest

from wharfie import Fatal
from wharfie.testing import TestWorker
from worker import greet


class Greeting(unittest.TestCase):
    def test_greets_by_name_and_ignores_other_fields(self):
        result = TestWorker(greet).run({"name": "Ada", "age": 36})
        self.assertEqual(result, {"greeting": "Hello, Ada!"})

    def test_a_job_with_no_name_is_not_retried(self):
        with self.assertRaisesRegex(Fatal, "`name`"):
            TestWorker(greet).run({})
