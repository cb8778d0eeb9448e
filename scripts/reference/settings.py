"""The server's settings: the flags in `serve --help`, each beside its key in the settings file."""

from functools import partial

from . import commands, keys
from .markdown import code, table

file_keys = partial(keys.read, "runtime/cli/src/server", "Given")


def describe_flags(program: commands.Command) -> str:
    paths = {key.variable: key.path for key in file_keys() if key.variable}
    rows = (
        [code(flag.usage), code(flag.variable), code(paths.get(flag.variable, "")), flag.default, flag.meaning]
        for flag in program.subcommands["serve"].options
    )
    return table(["Flag", "Variable", "In the file", "Default", "Meaning"], rows)


def describe_file_keys() -> str:
    return keys.describe_keys(key for key in file_keys() if not key.variable)
