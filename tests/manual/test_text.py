"""What can be checked by reading: marks, excerpts, links, and the commands, variables and routes that are named."""

import re
import shlex
import subprocess
import unittest

from reference import ROOT, commands

from pages import PAGES, Page, page
from shell import BINARY

MOST_NOT_RUN = 15
SAMPLE_PAGES = {"ts": "docs/guides/javascript.md", "python": "docs/guides/python.md"}
DOCTESTED = {path.resolve() for path in ROOT.glob("sdk-guest/rust/*.md")}


def is_checked(page, block):
    if block.file or block.label == "output":
        return bool(page.examples("sh"))
    if block.language == "rust":
        return page.path in DOCTESTED
    return block.language in ("sh", "toml", "json", "feel") or SAMPLE_PAGES.get(block.language) == page.name


def marked(mark):
    return [block for page in PAGES for block in page.blocks if block.mark == mark]


def anchors(path):
    prose = Page(path).prose
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


def links(page):
    """Each link within the repository, as a path and an anchor."""
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", page.prose)):
        yield (page.path.parent / file).resolve() if file else page.path, anchor


def spans(page):
    return re.findall(r"`([^`]+)`", page.prose)


def unknown_words(program, line):
    command, words = program, shlex.split(re.split(r" [|<>&]|\)", line)[0], comments=True)
    flags = {flag for option in program.options for flag in option.flags} | {"--help", "--version"}
    for before, word in zip(["", *words], words, strict=False):
        if word in command.subcommands:
            command = command.subcommands[word]
            flags |= {flag for option in command.options for flag in option.flags}
        elif re.match(r"--?[a-z]", word):
            yield from {word.partition("=")[0]} - flags
        elif command.subcommands and word.islower() and not before.startswith("-"):
            yield word


class Text(unittest.TestCase):
    def test_the_reference_is_current(self):
        subprocess.run([ROOT / "scripts/write-reference", BINARY, "--check"], check=True)

    def test_every_block_is_checked_or_marked(self):
        blocks = [(page, block) for page in PAGES for block in page.blocks if not block.mark]
        self.assertEqual([block.place for page, block in blocks if not is_checked(page, block)], [], "see pages.py")
        self.assertEqual([page.name for page in PAGES if "```" in page.prose], [])

    def test_few_blocks_are_not_run(self):
        self.assertLessEqual(len(marked("not run")), MOST_NOT_RUN)

    def test_excerpts_stand_in_their_source(self):
        for block in marked("excerpt"):
            source = (ROOT / block.detail).read_text().replace("//!", "")
            self.assertTrue(" ".join(block.text.split()) in " ".join(source.split()), block.place)

    def test_links_lead_somewhere(self):
        pages = [*PAGES, Page(ROOT / "bench/README.md")]
        found = [(page.name, path, anchor) for page in pages for path, anchor in links(page)]
        broken = [link for link in found if not link[1].exists() or link[2] and link[2] not in anchors(link[1])]
        self.assertEqual(broken, [])

    def test_the_contents_list_every_page(self):
        listed = {path for path, _ in links(page("docs/README.md"))} | {ROOT / "docs/README.md"}
        self.assertEqual([each.name for each in PAGES if each.name.startswith("docs/") and each.path not in listed], [])

    def test_named_commands_and_flags_exist(self):
        program, unknown = commands.read(BINARY), []
        for each in PAGES:
            scripts = [block.text for block in each.blocks if block.language == "sh"]
            for text in spans(each) + scripts:
                for line in re.findall(r"(?m)(?:^|[|(&] ?|-u \w+ )wharfie (.*)", text):
                    unknown += [f"{each.name}: {word} in {line}" for word in unknown_words(program, line)]
        self.assertEqual(unknown, [])

    def test_named_routes_exist(self):
        def route(text):
            return re.fullmatch(r"(GET|PUT|POST|PATCH|DELETE) (/v1/[^?\s…]*)(\?.*)?", text)

        known = [found for found in map(route, spans(page("docs/reference/routes.md"))) if found]
        pattern = "|".join(re.sub(r"\{.*?\}", "[^/]+", found[0]) for found in known)
        named = [(each.name, f"{found[1]} {found[2]}") for each in PAGES for found in map(route, spans(each)) if found]
        self.assertEqual([(name, text) for name, text in named if not re.fullmatch(pattern, text)], [])

    def test_the_reference_has_the_variables_that_the_code_has(self):
        def variables(folder, suffix):
            texts = (file.read_text() for file in (ROOT / folder).rglob(f"*.{suffix}"))
            return {name for text in texts for name in re.findall(r"\bWHARFIE_[A-Z0-9_]+", text)}

        in_code = variables("runtime/cli/src", "rs")
        self.assertEqual(in_code - variables("docs/reference", "md") - {"WHARFIE_DROPZONE_"}, set())
        self.assertEqual(variables("docs", "md") - in_code, set())
