"""The keys of a TOML table, read from the struct that it is deserialised into.

A field's doc comment is the key's meaning, and may end with `Default: ….` A field whose type is a struct that refuses
unknown keys is followed by that struct's keys.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import ROOT
from .markdown import code, table

STRUCT = re.compile(r"^((?:#\[.*\n)+)(?:pub\S* )?struct (\w+) \{\n((?:    .*\n)*)\}", re.MULTILINE)
FIELD = re.compile(r"^((?:    (?://|#\[|    |\)\]).*\n)*)    (?:pub\S* )?(\w+): (.*),$", re.MULTILINE)


@dataclass
class Struct:
    file: Path
    name: str
    body: str


@dataclass
class Key:
    path: str
    meaning: str
    default: str
    variable: str


@cache
def structs_in(folder: str) -> list[Struct]:
    return [
        Struct(file, name, body)
        for file in sorted((ROOT / folder).rglob("*.rs"))
        for attributes, name, body in STRUCT.findall(file.read_text())
        if "deny_unknown_fields" in attributes
    ]


def find(folder: str, path: str) -> Struct | None:
    """The struct `Name` or `module::Name`."""
    module, _, name = path.rpartition("::")
    found = [each for each in structs_in(folder) if each.name == name and module in ("", each.file.stem)]
    if len(found) > 1:
        raise SystemExit(f"{folder} has several structs named {path}; name the module too")
    return found[0] if found else None


def read(folder: str, name: str, prefix: str = "", expand: bool = True) -> Iterator[Key]:
    struct = find(folder, name)
    if struct is None:
        raise SystemExit(f"{folder} has no struct {name} that refuses unknown keys; mend the page that names it")
    for preamble, field, kind in FIELD.findall(struct.body):
        if "serde(skip)" in preamble:
            continue
        path = prefix + "".join(re.findall(r'rename = "(\w+)"', preamble) or [field])
        inner = re.findall(r"[\w:]+", kind)[-1]
        is_table = find(folder, inner) is not None
        if is_table:
            path += ".NAME" if "Map<" in kind else "[]" if "Vec<" in kind else ""
        if comment := " ".join(re.findall(r"/// (.*)", preamble)):
            meaning, _, default = comment.partition(" Default: ")
            variable = "".join(re.findall(r'env = "(\w+)"', preamble))
            yield Key(path, meaning.removesuffix("."), default.removesuffix("."), variable)
        elif not is_table:
            raise SystemExit(f"{struct.file}: give `{field}` a doc comment, which the manual shows as its meaning")
        if is_table and expand:
            yield from read(folder, inner, f"{path}.")


def describe_keys(keys: Iterator[Key]) -> str:
    return table(["Key", "Default", "Meaning"], ([code(key.path), key.default, key.meaning] for key in keys))


def describe(folder: str, name: str, depth: str = "deep") -> str:
    """With the `depth` "shallow", the keys of inner tables are left out."""
    return describe_keys(read(folder, name, expand=depth != "shallow"))
