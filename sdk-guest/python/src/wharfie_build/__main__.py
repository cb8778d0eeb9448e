"""Builds the project in the current folder into `.wharfie/component.wasm`.

The arguments are the exports that the manifest calls for. `.wharfie/wit` holds a world that has every export.
"""

import importlib
import os
import re
import shutil
import sys
import tomllib
import traceback
import warnings
from pathlib import Path
from typing import Any

from . import install
from .install import Problem

_BUILD = Path(".wharfie").absolute()
_SOURCE = Path("src")
_INTERFACES = {"task": "wharfie:worker/task", "reply": "wasi:http/incoming-handler", "source": "wharfie:worker/source"}
_MARKS = {"task": "@wharfie.task", "reply": "@wharfie.reply", "source": "@wharfie.connector"}

_REMEDIES = {
    r"No module named '_?ssl'": "a worker opens no sockets, so it has no `ssl`; make calls with `ctx.upstream`",
    r"No module named '(_ctypes|_bz2|_lzma|_zstd|_multiprocessing|_posixsubprocess|mmap|fcntl|termios|pwd|resource)'": (
        "Python has no such module in WebAssembly; use code that does without it"
    ),
    r"No module named": "add its package to `dependencies` in pyproject.toml, or put the module in src/",
    r"SyntaxError|IndentationError|TabError": "mend that line",
}


def _read_project() -> dict[str, Any]:
    try:
        return tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise Problem(f"pyproject.toml is not valid TOML in UTF-8: {error}") from None


def _requirements(project: dict[str, Any]) -> list[str]:
    requirements = project.get("dependencies", [])
    is_list = isinstance(requirements, list) and all(isinstance(each, str) for each in requirements)
    if not is_list or "dependencies" in project.get("dynamic", []):
        raise Problem('list the packages under [project] in pyproject.toml, like: dependencies = ["markdown==3.7"]')
    return sorted(requirements)


def _check_source(module: str, project: dict[str, Any]) -> None:
    """Finds in a moment what would otherwise show only after the toolchain has started."""
    path = _SOURCE.joinpath(*module.split("."))
    if not (path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()):
        raise Problem(f"there is no {path}.py; put the handlers there, or set `module` under [tool.wharfie]")
    for ending in install.NATIVE_ENDINGS:
        for file in _SOURCE.rglob(f"*{ending}"):
            raise Problem(f"{file} is a native extension, which cannot run in WebAssembly; use pure Python instead")
    # This Python can judge only a project that says it runs on it.
    oldest = re.search(r"[>~=]=\s*3\.(\d+)", str(project.get("requires-python")))
    if sys.version_info.minor < int(oldest[1] if oldest else install.GUEST_PYTHON[2:]):
        return
    for file in sorted(_SOURCE.rglob("*.py")):
        try:
            if not any(part.startswith(".") for part in file.parts):
                with warnings.catch_warnings(action="ignore"):
                    compile(file.read_bytes(), file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise Problem(
                f"{file} has a syntax error\n{''.join(traceback.format_exception_only(error))}mend that line; or, for "
                f"syntax newer than Python 3.{sys.version_info.minor}, raise `requires-python` in pyproject.toml"
            ) from None


def _componentize(toolchain: Path, module: str, exports: set[str]) -> set[str]:
    """Returns the exports that the worker defines. Only if those are `exports` is there a component."""
    exchange = _BUILD / "exchange"
    shutil.rmtree(exchange, ignore_errors=True)
    wit = shutil.copytree(_BUILD / "wit", exchange / "wit")
    unwanted = tuple(f"export {interface}@" for name, interface in _INTERFACES.items() if name not in exports)
    lines = (wit / "world.wit").read_text(encoding="utf-8").splitlines(keepends=True)
    (wit / "world.wit").write_text("".join(each for each in lines if not each.strip().startswith(unwanted)))
    (exchange / "module").write_text(module, encoding="utf-8")
    (exchange / "world").write_text(" ".join(exports))

    folders = [Path(__file__).parents[1], _SOURCE, _BUILD / "packages", toolchain.resolve(), exchange]
    sys.argv = ["componentize-py", "--quiet", "--wit-path", str(wit), "componentize", "wharfie_build.snapshot"]
    sys.argv += [f"--python-path={folder}" for folder in folders] + [f"--output={_BUILD / 'component.wasm'}"]
    # It would otherwise take in the packages of whichever environment is active.
    (exchange / "lib/site-packages").mkdir(parents=True)
    os.environ |= {"VIRTUAL_ENV": str(exchange), "RUST_BACKTRACE": "0"}
    try:
        importlib.import_module("componentize_py").script()
    except AssertionError as error:
        if (exchange / "failure").exists():
            failure = (exchange / "failure").read_text(encoding="utf-8")
            remedy = next((f"\n{text}" for sign, text in _REMEDIES.items() if re.search(sign, failure)), "")
            raise Problem(f"the worker cannot be loaded\n{failure}{remedy}") from None
        if not (exchange / "exports").exists() or set((exchange / "exports").read_text().split()) == exports:
            remedy = "if the worker calls the host while it is imported, move that into a handler"
            raise Problem(f"{error}\ncomponentize-py failed; {remedy}") from None
    return set((exchange / "exports").read_text().split())


def _build(expected: set[str]) -> None:
    settings = _read_project()
    project, module = settings.get("project", {}), settings.get("tool", {}).get("wharfie", {}).get("module", "worker")
    requirements = _requirements(project)
    _check_source(str(module), project)
    toolchain = _BUILD / "toolchain"
    sys.path.append(str(install.toolchain(toolchain)))
    install.packages(_BUILD / "packages", toolchain, requirements)

    # Only loading the worker tells what it defines, so a wrong guess costs a second try. The last answer is the best.
    last = _BUILD / "exports"
    guess = set(last.read_text().split()) if last.exists() else expected
    print("Compiling the worker", file=sys.stderr)
    defined = _componentize(toolchain, module, guess)
    if not defined:
        raise Problem(f"`{module}` has no handler; mark one with {', or '.join(_MARKS.values())}")
    if defined != guess and _componentize(toolchain, module, defined) != defined:
        raise Problem("the worker marks other handlers each time that it is imported; mark the same ones always")
    last.write_text(" ".join(defined))


if __name__ == "__main__":
    try:
        _build(set(sys.argv[1:]))
    except Problem as problem:
        # The command line shows this as its own error.
        print(problem)
