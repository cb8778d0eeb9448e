"""The component's main module: loads the worker from the image, and offers the exports that it defines.

It sees the folders that `__main__` gives to componentize-py, which mounts them by their number.
"""

import gc
import os
import sys

from . import image

_SDK, _SOURCE, _PACKAGES, _TOOLCHAIN, _EXCHANGE = "/0", "/1", "/2", "/3", "/4"

# What needs a screen, a terminal or an installer.
_USELESS = ("idlelib", "tkinter", "turtledemo", "turtle.py", "ensurepip", "venv", "pydoc_data", "config-")


def _mount_kept(kept: str, folder: str, name: str, useless: tuple[str, ...]) -> None:
    """Compiling a tree takes seconds, so it is kept until the tree is installed anew."""
    if not os.path.exists(kept):
        partial = f"{kept}.{os.urandom(8).hex()}"
        with open(partial, "wb") as file:
            file.write(image.pack(folder, name, lambda path: path.startswith(useless)))
        os.replace(partial, kept)
    with open(kept, "rb") as file:
        image.mount(file.read())


def _is_hidden(path: str) -> bool:
    return os.path.basename(path).startswith(".")


def _tell(name: str, text: str) -> None:
    with open(f"{_EXCHANGE}/{name}", "w", encoding="utf-8") as file:
        file.write(text)


def _ask(name: str) -> str:
    with open(f"{_EXCHANGE}/{name}", encoding="utf-8") as file:
        return file.read()


def _move_into_image() -> None:
    sys.dont_write_bytecode = True
    image.install()
    _mount_kept(f"{_TOOLCHAIN}/stdlib.image", "/python", "stdlib", _USELESS)
    _mount_kept(f"{_PACKAGES}/packages.image", f"{_PACKAGES}/site", "packages", ("bin/",))
    image.mount(image.pack(f"{_SDK}/wharfie", "layer/wharfie", lambda path: path == "testing", is_strict=True))
    sys.path[:] = [image.ROOT + tree for tree in ("layer", "stdlib", "packages")] + ["/world", "/bundled"]
    # This package was loaded before there was an image, and every codec is a module of it.
    sys.modules["encodings"].__path__[:] = [f"{image.ROOT}stdlib/encodings"]


def _log_to_host() -> None:
    import logging

    from wharfie._wasi.host import LogHandler

    root, handler = logging.getLogger(), LogHandler()
    # One from `basicConfig` would write each line again, with no level.
    for other in root.handlers[:]:
        if isinstance(other, logging.StreamHandler) and other.stream in (sys.stdout, sys.stderr):
            handler.setFormatter(other.formatter)
            root.removeHandler(other)
    root.addHandler(handler)


def _load() -> None:
    import logging

    from wharfie import _errors, _handlers
    from wharfie._wasi import export

    _errors.HIDDEN_FRAMES.append(f"{_SDK}/")
    _errors.HIDDEN_FOLDERS += [image.ROOT + tree for tree in ("app/", "packages/", "stdlib/")]
    _errors.HIDDEN_FOLDERS.append(image.ROOT)
    logging.getLogger().setLevel(logging.INFO)
    export.watch_generators()
    try:
        image.mount(image.pack(_SOURCE, "app/src", _is_hidden, is_strict=True))
        sys.path.insert(1, f"{image.ROOT}app/src")
        __import__(_ask("module"))
        handlers = _handlers.Handlers()
    except BaseException as error:
        _tell("failure", _errors.describe(error))
        raise
    export.Export.prepare(handlers)
    _log_to_host()

    defined = {"task": handlers.tasks, "reply": handlers.reply, "source": handlers.connector}
    _tell("exports", " ".join(name for name, handler in defined.items() if handler))
    for name, kind in {"task": "Task", "reply": "IncomingHandler", "source": "Source"}.items():
        if bool(defined[name]) != (name in _ask("world").split()):
            raise SystemExit("the world has other exports than the worker")
        if defined[name]:
            globals()[kind] = getattr(__import__(f"wharfie._wasi.{name}", fromlist=[kind]), kind)

    # Loads what a traceback needs, so that no failing job has to.
    for module in ("ast", "tokenize", "unicodedata", "_colorize"):
        __import__(module)


def _settle() -> None:
    for name in ("PYTHONHOME", "PYTHONPATH", "PYTHONUNBUFFERED"):
        os.environ.pop(name, None)
    # A collection would otherwise write to every page of the snapshot, and each job would copy them.
    gc.collect()
    gc.freeze()


_move_into_image()
_load()
_settle()
