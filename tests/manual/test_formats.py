"""The manifests, FEEL expressions and JSON in the manual."""

import json
import re
import shlex
import unittest

import shell
from pages import PAGES

SERVER_WITH_EVERY_BRIDGE = """
export WHARFIE_CONDUCTOR_URL=http://$OUTSIDE WHARFIE_CAMUNDA_URL=http://$OUTSIDE WHARFIE_AMQP_URL=amqp://$OUTSIDE
export WHARFIE_DROPZONE_ACCESS_TOKEN=access WHARFIE_DROPZONE_ADMIN_TOKEN=admin
serve --mount files=guests:rw
"""


def examples(language):
    return [block for page in PAGES for block in page.examples(language)]


def dry_run(manifest):
    """Deploys nothing, so nothing that the manifest names is called."""
    name = "" if manifest.startswith("name = ") else 'name = "triage"\n'
    guest = "polyglot" if "[connector]" in manifest else "echo" if "reply = true" in manifest else "hello"
    component = shell.GUESTS_TARGET / f"wasm32-wasip2/release/{guest}.wasm"
    deploy = f"wharfie deploy {shlex.quote(str(component))} --manifest wharfie.toml --dry-run"
    return shell.write("wharfie.toml", name + manifest) + "\n" + deploy


def with_expression(expression):
    return f"[bridges.camunda.queues.out]\nmessage = 'm'\nresult_expression = '''{expression}'''\n"


class Formats(unittest.TestCase):
    def test_every_manifest_and_expression_passes_a_dry_run(self):
        manifests = {block.place: block.text for block in examples("toml") if block.file in (None, "wharfie.toml")}
        manifests |= {block.place: with_expression(block.text) for block in examples("feel")}
        secrets = {name for text in manifests.values() for name in re.findall(r'[".]([A-Z]+_[A-Z_]+)["}]', text)}
        exports = "".join(f"export WHARFIE_SECRET_{name}=whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQ=\n" for name in secrets)
        steps = [(place, dry_run(text)) for place, text in manifests.items()]
        shell.run([("the set-up", exports + SERVER_WITH_EVERY_BRIDGE), *steps])

    def test_all_json_parses(self):
        for block in examples("json"):
            with self.subTest(block.place):
                for value in block.text.splitlines() if block.label.endswith(".ndjson") else [block.text]:
                    json.loads(value)
