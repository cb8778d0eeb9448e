"""The manual's pages, and the examples in them.

Every fenced block is checked in the way that its opening line asks for:

| Opening          | The block is                                                                             |
|------------------|------------------------------------------------------------------------------------------|
| `sh`             | Run, in order with the page's others. A line that says `exits with N` must do so         |
| `text output`    | Lines that the `sh` block before it prints. `…` stands for any text                      |
| `toml`           | A manifest or a part of one, which must pass a dry run                                   |
| `LANGUAGE FILE`  | Written to FILE for the `sh` blocks after it. A manifest with no `name` is added to FILE |
| `json`, `feel`   | Parsed                                                                                   |
| `rust`           | A doctest, on the pages that the SDK includes                                            |
| `ts`, `python`   | Compiled and run, on those languages' pages                                              |

On the line before a block, `<!-- excerpt: FILE -->` says that it is a part of tested source, and
`<!-- not run: REASON -->` that it cannot be checked.
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from reference import ROOT

BLOCK = re.compile(
    r"(?:^ *<!-- (?P<mark>excerpt|not run): (?P<detail>.+) -->\n)?"
    r"^ *```(?P<language>\S*) ?(?P<label>.*)\n(?P<text>(?:.*\n)*?) *```$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    label: str
    text: str
    mark: str | None
    detail: str | None

    @property
    def file(self) -> str | None:
        return self.label if self.label not in ("", "output") else None


class Page:
    def __init__(self, path: Path) -> None:
        self.path, self.name, text = path, str(path.relative_to(ROOT)), path.read_text()
        self.prose = BLOCK.sub("", text)
        self.blocks = []
        for found in BLOCK.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            parts = found.groupdict() | {"text": textwrap.dedent(found["text"])}
            self.blocks.append(Block(f"{self.name}:{line}", **parts))

    def examples(self, *languages: str) -> list[Block]:
        """The unmarked blocks."""
        return [block for block in self.blocks if not block.mark and block.language in languages]


PAGES = [Page(path) for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]]


def page(name: str) -> Page:
    return next(each for each in PAGES if each.name == name)
