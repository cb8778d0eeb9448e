"""The samples in the guides for Python and TypeScript."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import wharfie
from reference import ROOT
from wharfie.testing import TestWorker

from pages import page

# It has the SDK, TypeScript and the packages that the samples import.
NODE_PROJECT = ROOT / "guests/contact-import"


class Python(unittest.TestCase):
    """The samples make one module, whose last one tests the first."""

    @classmethod
    def setUpClass(cls):
        cls.samples = {"__name__": __name__}
        for block in page("docs/guides/python.md").examples("python"):
            exec(compile(block.text, block.place, "exec"), cls.samples)  # noqa: S102

    def worker(self, *names):
        return TestWorker(*(self.samples[name] for name in names))

    def test_raw_bodies(self):
        self.assertEqual(self.worker("shout").run(wharfie.Body(b"hey", "text/plain")).content, b"HEY")

    def test_steps(self):
        worker = self.worker("fulfil", "pack")
        worker.on_http = lambda _: wharfie.Response({"items": ["kettle", "cup"]})
        worker.signal("approved")
        self.assertEqual(worker.run({"id": 1}, queue="orders"), ["packed kettle", "packed cup"])
        self.assertEqual(len(worker.requests), 1)

    def test_http(self):
        worker = self.worker("open_issue")
        worker.on_http = lambda _: wharfie.Response({"number": 7})
        self.assertEqual(worker.run("engine"), 7)
        self.assertEqual(worker.requests[0].path, "http://github.upstream/repos/acme/engine/issues")

    def test_sql(self):
        worker = self.worker("ship")
        worker.on_sql = lambda *_: [{"item": "kettle", "count": 2}]
        self.assertEqual(worker.run({"id": 1}), [{"item": "kettle", "count": 2}])

    def test_blobs(self):
        worker = self.worker("duplicate")
        original = worker.call(lambda ctx: ctx.blobs.put(b"bytes"))
        self.assertEqual(worker.blob(worker.run(original)).content, b"bytes")

    def test_replies(self):
        worker = self.worker("serve")
        self.assertEqual(worker.reply(wharfie.Request("POST", "/", content=b'{"id": 1}')).status, 202)
        self.assertEqual([job.queue for job in worker.enqueued], ["orders"])


class TypeScript(unittest.TestCase):
    def test_the_samples_compile_and_the_last_one_tests_the_first(self):
        first, *others, test = page("docs/guides/javascript.md").examples("ts")
        files = {"src/index.ts": first, "test/index.test.ts": test}
        files |= {f"src/line-{block.place.partition(':')[2]}.ts": block for block in others}
        with tempfile.TemporaryDirectory() as folder:
            project = Path(folder)
            for name in ("node_modules", "package.json", "tsconfig.json"):
                (project / name).symlink_to(NODE_PROJECT / name)
            for name, block in files.items():
                (project / name).parent.mkdir(exist_ok=True)
                (project / name).write_text(block.text)
            for command in (["tsc"], ["tsx", "test/index.test.ts"]):
                subprocess.run([f"node_modules/.bin/{command[0]}", *command[1:]], cwd=project, check=True)
