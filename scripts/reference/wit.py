"""The guest interface, read from `wit/worker.wit`."""

import re
from collections.abc import Iterator

from . import ROOT
from .markdown import code, table

TOP_LEVEL = re.compile(r"^((?:///.*\n)*)(interface|world) (\S+) \{\n((?:  .*\n|\n)*)\}", re.MULTILINE)


def describe() -> str:
    source = (ROOT / "wit/worker.wit").read_text()
    parts = []
    for comment, kind, name, body in TOP_LEVEL.findall(source):
        parts += [f"## {kind.capitalize()} `{name}`", re.sub(r"(?m)^/// ?", "", comment).strip()]
        parts.append(table(["Item", "Meaning"], items(body)))
    return "\n\n".join(parts)


def items(body: str) -> Iterator[list[str]]:
    """A row for each type and function, followed by rows for its fields, cases or methods."""
    body = re.sub(r"\(\n(.*?),\n *\)", lambda call: f"({' '.join(call[1].split())})", body, flags=re.DOTALL)
    comment: list[str] = []
    owner = ""
    for line in map(str.strip, body.splitlines()):
        if line.startswith("///"):
            comment += line.removeprefix("///").split()
        elif line == "}":
            owner = ""
        elif line and not line.startswith(("use ", "@", "//")):
            yield [code(owner + line.rstrip(" {,;")), " ".join(comment)]
            comment = []
            if line.endswith("{"):
                owner = line.split()[1] + "."
