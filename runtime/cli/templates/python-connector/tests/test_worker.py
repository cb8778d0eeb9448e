import unittest

from wharfie.testing import TestWorker
from worker import Documents


class Reading(unittest.TestCase):
    def test_each_document_is_read_once_and_has_its_text(self):
        worker = TestWorker(Documents, config={"documents": 250})
        self.assertEqual(len(worker.synchronise()), 250)

        worker.config["documents"] = 251
        [record] = worker.synchronise()
        self.assertEqual(worker.fetch(record, "text").content, b"The text of doc-251\n")
