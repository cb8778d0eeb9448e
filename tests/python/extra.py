"""Handlers that the tests add to a new project."""

import random
import secrets
import time
import uuid

import wharfie

made_before_the_snapshot = random.Random()


@wharfie.task(queue="chance")
def chance():
    return [random.random(), made_before_the_snapshot.random(), uuid.uuid4(), secrets.token_hex(), time.time()]


@wharfie.task(queue="crash")
def crash(ctx):
    ctx.state.get(404)


@wharfie.task(queue="late")
def late():
    """Imports and reads what nothing did before the snapshot."""
    import importlib.resources
    import os
    import pkgutil
    import sys
    from pathlib import Path

    missing = []
    # The first two act when they are imported.
    for name in sorted(sys.stdlib_module_names - {"antigravity", "this"}):
        try:
            importlib.import_module(name)
        except ImportError:
            missing.append(name)
    from xml.dom.minidom import parseString

    folder = Path(__file__).with_name("notes")
    notes = [
        importlib.resources.files("notes").joinpath("note.txt").read_text(),
        pkgutil.get_data("notes", "note.txt").decode(),
        *(file.read_text() for file in folder.glob("*.txt")),
    ]
    return {
        "missing": missing,
        "submodule": parseString("<a>b</a>").documentElement.tagName,
        "codec": "日本".encode("shift_jis").hex(),
        "notes": notes,
        "files": sorted(os.listdir(folder)),
    }
