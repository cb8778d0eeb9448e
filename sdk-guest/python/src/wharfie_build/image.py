"""A read-only file system in the component's memory: the standard library, the packages and the author's files.

A job has no folder to import from, so the few calls that Python reads files through look here first. Each tree is one
compressed block. A job that reads nothing from it touches none of its pages, and so pays nothing for it.

This loads before all else, since other modules keep their own references to the functions that it replaces.
"""

import builtins
import errno
import io
import marshal
import os
import posix
import stat
import sys
import zlib
from _frozen_importlib_external import FileFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import Any

ROOT = "/.worker/"
"""No mount can have this name."""

_BYTECODE = "\0"
"""Ends the name under which a module's compiled form is kept."""

_files: "dict[str, tuple[bytes, int, int, int]]" = {}
_folders: "dict[str, list[str]]" = {}


def pack(folder: str, name: str, leave_out: "Callable[[str], bool]", *, is_strict: bool = False) -> bytes:
    """Makes the tree `name` of the files in `folder`. Unless `is_strict`, a module that does not compile is let be."""
    index, block = {}, io.BytesIO()

    def add(path: str, content: bytes) -> None:
        start = block.tell()
        index[path] = (start, start + block.write(zlib.compress(content, 1)), len(content))

    for parent, folders, files in os.walk(folder, followlinks=True):
        within = (parent[len(folder) :] + "/").lstrip("/")
        folders[:] = [each for each in folders if each != "__pycache__" and not leave_out(within + each)]
        for path in (within + each for each in files if not leave_out(within + each)):
            with open(f"{folder}/{path}", "rb") as file:
                content = file.read()
            inner = f"{ROOT}{name}/{path}"
            add(inner, content)
            if path.endswith(".py"):
                try:
                    add(inner + _BYTECODE, marshal.dumps(compile(content, inner, "exec", dont_inherit=True)))
                except SyntaxError:
                    if is_strict:
                        raise
    return marshal.dumps((index, block.getvalue()))


def mount(packed: bytes) -> None:
    index, block = marshal.loads(packed)
    for path, place in index.items():
        _files[path] = (block, *place)
        while path and not path.endswith(_BYTECODE):
            path, _, name = path.rpartition("/")
            is_known = path in _folders
            _folders.setdefault(path, []).append(name)
            if is_known:
                break


def _read(path: str) -> bytes:
    block, start, end, size = _files[path]
    return zlib.decompress(memoryview(block)[start:end], bufsize=size or 1)


def _inner(path: object) -> "str | None":
    """The plain form of `path`, if it leads into the image."""
    if isinstance(path, (bytes, os.PathLike)):
        path = os.fsdecode(path)
    return os.path.normpath(path) if isinstance(path, str) and (path + "/").startswith(ROOT) else None


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def _stat(path: str, **_: object) -> os.stat_result:
    if path not in _files and path not in _folders:
        raise _error(errno.ENOENT, path)
    mode, size = (stat.S_IFREG | 0o444, _files[path][3]) if path in _files else (stat.S_IFDIR | 0o555, 0)
    times = {f"st_{kind}time{unit}": 0 for kind in "amc" for unit in ("", "_ns")}
    return os.stat_result((mode, abs(hash(path)), 0, 1, 0, 0, size, 0, 0, 0), times)


def _access(path: str, mode: int, **_: object) -> bool:
    return not mode & os.W_OK and (path in _files or path in _folders)


def _listdir(path: str) -> "list[str]":
    if path not in _folders:
        raise _error(errno.ENOTDIR if path in _files else errno.ENOENT, path)
    return list(_folders[path])


class _Entry:
    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, f"{folder}/{name}"

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: object) -> bool:
        return self.path in _folders

    def is_file(self, **_: object) -> bool:
        return self.path in _files

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **_: object) -> os.stat_result:
        return _stat(self.path)


class _Scan:
    def __init__(self, path: str) -> None:
        self._entries = iter([_Entry(path, name) for name in _listdir(path)])

    def __iter__(self) -> "Iterator[_Entry]":
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> "_Scan":
        return self

    def close(self, *_: object) -> None:
        pass

    __exit__ = close


class _Content(io.BytesIO):
    mode = "rb"


def _open(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: "str | None" = None,
    errors: "str | None" = None,
    newline: "str | None" = None,
    *_: object,
    **__: object,
) -> io.IOBase:
    if set(mode) & set("wax+"):
        raise _error(errno.EROFS, path)
    if path not in _files:
        raise _error(errno.EISDIR if path in _folders else errno.ENOENT, path)
    content = _Content(_read(path))
    content.name = path
    file = io.BufferedReader(content)
    return file if "b" in mode else io.TextIOWrapper(file, encoding, errors, newline)


class _Diversion:
    """Stands in for a built-in function. Like that, and unlike a `def`, it does not become a method in a class."""

    def __init__(self, outer: "Callable[..., Any]", inner: "Callable[..., Any]") -> None:
        self._outer, self._inner = outer, inner
        self.__name__ = outer.__name__

    def __call__(self, *arguments: object, **keywords: object) -> object:
        path = _inner(arguments[0] if arguments else keywords.get("file", keywords.get("path")))
        if path is None:
            return self._outer(*arguments, **keywords)
        return self._inner(path, *arguments[1:], **{k: v for k, v in keywords.items() if k not in ("file", "path")})


class _Loader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def get_code(self, fullname: str) -> "CodeType":
        code: CodeType
        if self.path + _BYTECODE in _files:
            code = marshal.loads(_read(self.path + _BYTECODE))
        else:
            code = compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
        return code


def _finder(path: str) -> FileFinder:
    if _inner(path) not in _folders:
        raise ImportError("not a folder of the image", path=path)
    return FileFinder(path, (_Loader, [".py"]))


def _divert(name: str, inner: "Callable[..., Any]", *modules: object) -> None:
    diversion = _Diversion(getattr(modules[0], name), inner)
    for module in modules:
        setattr(module, name, diversion)


def install() -> None:
    _divert("open", _open, builtins, io)
    _divert("open_code", lambda path: _open(path, "rb"), io)
    _divert("stat", _stat, posix, os)
    _divert("lstat", _stat, posix, os)
    _divert("access", _access, posix, os)
    _divert("listdir", _listdir, posix, os)
    _divert("scandir", _Scan, posix, os)
    sys.path_hooks.insert(0, _finder)
