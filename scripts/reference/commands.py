"""The commands and their options, read from the binary's own `--help`."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from .markdown import code, table

CLIENT_OPTIONS = "Client options"
SERVER_SETTINGS = "Server settings"


@dataclass(frozen=True)
class Option:
    """A flag or an argument."""

    heading: str
    usage: str
    meaning: str
    variable: str
    default: str

    @property
    def flags(self) -> list[str]:
        return re.findall(r"(?<![\w<-])--?[\w-]+", self.usage)

    @property
    def is_self_evident(self) -> bool:
        """Whether it is an argument like `<WORKER>`, "The worker"."""
        return self.usage.startswith("<") and len(self.meaning.split()) <= 3


@dataclass
class Command:
    words: list[str]
    about: str
    usage: str
    options: list[Option]
    subcommands: dict[str, "Command"]

    def leaves(self) -> Iterator["Command"]:
        if not self.subcommands:
            yield self
        for command in self.subcommands.values():
            yield from command.leaves()


def read(binary: str, *words: str) -> Command:
    # With no variables, so that the help shows none of their values.
    text = subprocess.run([binary, *words, "-h"], env={}, capture_output=True, text=True, check=True).stdout
    about, rest = text.split("Usage: ", 1)
    usage, *sections = re.split(r"^(\w[\w ]*):\n", rest, flags=re.MULTILINE)
    command = Command(list(words), one_line(about), usage.splitlines()[0], [], {})
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        # An entry goes on over the lines that are indented further than any flag.
        entries = re.findall(r"^ {2,6}(\S.*?)(?: {2,}|$)((?:.*\n)(?:(?: {7,}.*)?\n)*)", body, re.MULTILINE)
        for name, description in entries:
            if heading == "Commands" and name != "help":
                command.subcommands[name] = read(binary, *words, name)
            elif name[0] in "-<[" and not description.strip().startswith("Print help"):
                command.options.append(read_option(heading, name, one_line(description)))
    return command


def one_line(text: str) -> str:
    return " ".join(text.split())


def read_option(heading: str, usage: str, description: str) -> Option:
    note = r" ?\[(env|default|possible values)([\w ]*): (.*?)\](?= \[|$)"
    notes = {kind: f"{condition},".lstrip(" ,") + f" {text}" for kind, condition, text in re.findall(note, description)}
    meaning = re.sub(note, "", description)
    if values := notes.get("possible values"):
        meaning += ": " + ", ".join(code(value.strip()) for value in values.split(","))
    return Option(heading, usage, meaning, notes.get("env", "").strip(" ="), notes.get("default", "").strip())


def describe_options(options: list[Option]) -> str:
    rows = ([code(each.usage), code(each.variable), each.default, each.meaning] for each in options)
    return table(["Option", "Variable", "Default", "Meaning"], rows)


def describe_client_options(program: Command) -> str:
    return describe_options([option for option in program.options if option.heading == CLIENT_OPTIONS])


def describe_all(program: Command) -> str:
    settings = [option for option in program.subcommands["serve"].options if option.heading == SERVER_SETTINGS]
    index = ([f"[`{name}`](#{name})", command.about] for name, command in program.subcommands.items())
    parts = [table(["Command", "Does"], index)]
    for name, command in program.subcommands.items():
        parts.append(f"### {name}")
        for leaf in command.leaves():
            own = [each for each in leaf.options if each.heading != CLIENT_OPTIONS and not each.is_self_evident]
            # Leaves out the options, and the groups of which one must be given.
            usage = re.sub(r" \[OPTIONS\]| <(?=[^<>]*--)(?:[^<>]|<[^<>]*>)*>", "", leaf.usage)
            parts.append(f"**`{usage}`**: {leaf.about.rstrip('.')}.")
            if all(setting in own for setting in settings):
                parts[-1] += " It takes every [setting](settings.md)."
                own = [option for option in own if option not in settings]
            if own:
                parts.append(describe_options(own))
    return "\n\n".join(parts)
