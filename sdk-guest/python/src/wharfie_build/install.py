"""Installing the toolchain and the project's dependencies, each again only when what was asked for changes."""

import fcntl
import hashlib
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOCK_FILE = Path(__file__).with_name("toolchain.txt")
GUEST_PYTHON = "3.14"
"""The version that is inside the release of componentize-py that it names."""

NATIVE_ENDINGS = (".so", ".pyd", ".dylib")


class Problem(Exception):
    """Ends the build with a cause and a remedy."""


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_current(folder: Path, wanted: str) -> bool:
    """If not, empties `folder`. Its stamp is written last, so an install that was cut short is made again."""
    stamp = folder / "stamp"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return True
    stamp.unlink(missing_ok=True)
    for entry in folder.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name != "lock":
            entry.unlink()
    return False


def _run(*command: object) -> subprocess.CompletedProcess[str]:
    words = list(map(str, command))
    return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


def _pip(toolchain: Path, *arguments: object) -> subprocess.CompletedProcess[str]:
    quiet = ["--quiet", "--disable-pip-version-check", "--no-input", "--no-compile", "--no-warn-conflicts"]
    return _run(toolchain / "venv/bin/python", "-I", "-m", "pip", "install", *quiet, *arguments)


def toolchain(folder: Path) -> Path:
    """Returns the folder that componentize-py can be imported from."""
    # The standard library's image is kept here too, and has the form that this module gives it.
    parts = [LOCK_FILE, *(LOCK_FILE.with_name(name) for name in ("image.py", "snapshot.py"))]
    form = hashlib.sha256(b"".join(part.read_bytes() for part in parts))
    wanted = f"{sys.version_info[:2]} {sys.base_prefix} {form.hexdigest()}"
    with _locked(folder):
        if not _is_current(folder, wanted):
            print("Installing componentize-py", file=sys.stderr)
            if (made := _run(sys.executable, "-m", "venv", folder / "venv")).returncode:
                raise Problem(
                    f"{made.stdout.strip()}\npython3 cannot make a virtual environment; "
                    "install its `venv` module (on Debian and Ubuntu: apt install python3-venv)"
                )
            if (installed := _pip(folder, "--target", folder / "site", "--require-hashes", "-r", LOCK_FILE)).returncode:
                raise Problem(
                    f"{installed.stdout.strip()}\npip cannot install componentize-py; "
                    "check the network, or name a mirror in PIP_INDEX_URL"
                )
            (folder / "stamp").write_text(wanted, encoding="utf-8")
    return folder / "site"


def packages(folder: Path, toolchain: Path, requirements: list[str]) -> None:
    """Puts pure builds of `requirements` in the folder `site` of `folder`."""
    wanted = "\n".join([(toolchain / "stamp").read_text(encoding="utf-8"), *requirements])
    folder.mkdir(exist_ok=True)
    if _is_current(folder, wanted):
        return
    site = folder / "site"
    site.mkdir()
    if requirements:
        print(f"Installing {', '.join(requirements)}", file=sys.stderr)
        # A package that also has a pure wheel must give that one, not the one for this machine.
        pure = ["--only-binary=:all:", "--platform=any", "--implementation=py", "--abi=none"]
        if _pip(toolchain, "--target", site, *pure, f"--python-version={GUEST_PYTHON}", "--", *requirements).returncode:
            # Some have no wheel at all, and only installing them tells whether they are pure.
            installed = _pip(toolchain, "--target", site, "--upgrade", "--", *requirements)
            if installed.returncode:
                raise Problem(
                    f"{installed.stdout.strip()}\npip cannot install the dependencies; check their names and "
                    "versions in pyproject.toml, and that each is pure Python, with no native extension"
                )
        _refuse_native(site)
    (folder / "stamp").write_text(wanted, encoding="utf-8")


def _refuse_native(site: Path) -> None:
    """Removes native modules that only speed up a pure twin, and refuses all others."""
    native = {}
    for record in sorted(site.glob("*.dist-info/RECORD")):
        package = record.parent.name.partition("-")[0]
        for line in record.read_text(encoding="utf-8").splitlines():
            path = line.rsplit(",", 2)[0]
            if path.endswith(NATIVE_ENDINGS):
                native[path] = package
    found: dict[str, str] = {}
    for path, package in native.items():
        if _is_optional(site / path, package):
            (site / path).unlink()
        else:
            found.setdefault(package, path)
    if found:
        listed = ", ".join(f"`{package}` ({path})" for package, path in found.items())
        raise Problem(
            f"a native extension cannot run in WebAssembly, and these packages have no pure build: {listed}; "
            "in pyproject.toml, replace each, or the dependency that needs it, with a pure Python package"
        )


def _is_optional(module: Path, package: str) -> bool:
    """By custom, a package works without a module that has such a name, or that was compiled from one beside it."""
    name = module.name.partition(".")[0]
    is_speed_up = re.fullmatch(r"_?speedups|.*__mypyc", name) is not None
    return is_speed_up or (package.lower(), name) == ("pyyaml", "_yaml") or module.with_name(f"{name}.py").exists()
