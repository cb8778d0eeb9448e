"""Each page's shell examples, run in order against a real server. `setups/PAGE.sh` gives what a page takes as there."""

import re
import unittest
from itertools import pairwise

import shell
from pages import PAGES, Block, Page

# Their toolchains take minutes to install. The black-box tests take the same steps with one that is shared.
ONLY_WHEN_LONG = {"docs/guides/javascript.md", "docs/guides/python.md"}
OWN_SERVER = "http://127.0.0.1:7420"


def commands(block: Block) -> str:
    text = shell.on_loopback(block.text.replace(OWN_SERVER, "$WHARFIE_URL"))
    if block.file:
        is_addition = block.file == "wharfie.toml" and not text.startswith("name = ")
        return shell.write(block.file, text, append=is_addition)
    # A shell goes on after a failure to the left of `&&`, even with `set -e`.
    text = text.replace(" && ", "; ")
    text = re.sub(r"(?m)^(wharfie serve.*?) &( |$)", r"\1 ", text)
    return re.sub(r"(?m)^.*# .*exits with (\d+)", r"exits_with \1 \g<0>", text)


def check_output(expected: Block, printed: str) -> None:
    lines = iter(" ".join(line.split()) for line in printed.splitlines())
    for wanted in expected.text.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("…")))
        assert any(re.fullmatch(pattern, line) for line in lines), f"{expected.place}: no {wanted!r} in:\n{printed}"


def run_session(page: Page) -> None:
    if page.name in ONLY_WHEN_LONG and not shell.IS_LONG:
        raise unittest.SkipTest("it is run with --long")
    setup = shell.HERE / f"setups/{page.path.stem}.sh"
    blocks = [block for block in page.blocks if not block.mark]
    steps = [("the set-up", setup.read_text())] if setup.exists() else []
    steps += [(block.place, commands(block)) for block in blocks if block.language == "sh" or block.file]
    printed = shell.run(steps)
    for before, block in pairwise(blocks):
        if block.label == "output":
            check_output(block, printed[before.place])


class Sessions(unittest.TestCase):
    pass


for each in PAGES:
    if each.examples("sh"):
        setattr(Sessions, "test_" + re.sub(r"\W", "_", each.name), lambda _, page=each: run_session(page))
