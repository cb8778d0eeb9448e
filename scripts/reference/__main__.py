"""Fills in each `<!-- generated: KIND ARGUMENTS… -->` … `<!-- end -->` in docs/reference."""

import argparse
import difflib
import re
import sys
from collections.abc import Callable
from functools import partial

from . import ROOT, commands, keys, routes, settings, wit

PART = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(text: str, generators: dict[str, Callable[..., str]]) -> str:
    def generate(part: re.Match[str]) -> str:
        kind, *arguments = part[2].split()
        return f"{part[1]}\n{generators[kind](*arguments)}\n\n{part[3]}"

    return PART.sub(generate, text)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("binary")
    parser.add_argument("url", help="a running server of that binary")
    parser.add_argument("--check", action="store_true")
    given = parser.parse_args()

    program = commands.read(given.binary)
    generators: dict[str, Callable[..., str]] = {
        "commands": partial(commands.describe_all, program),
        "client-options": partial(commands.describe_client_options, program),
        "settings": partial(settings.describe_flags, program),
        "file-settings": settings.describe_file_keys,
        "keys": keys.describe,
        "routes": partial(routes.describe, given.url),
        "wit": wit.describe,
    }
    status = 0
    for page in sorted((ROOT / "docs/reference").glob("*.md")):
        old = page.read_text()
        new = fill(old, generators)
        if not given.check:
            page.write_text(new)
        elif new != old:
            print(f"{page.relative_to(ROOT)} is stale; run scripts/write-reference {given.binary}")
            sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True), n=0))
            status = 1
    return status


sys.exit(main())
