"""The routes, read from a running server's OpenAPI file."""

import json
import urllib.request
from collections import defaultdict
from typing import Any

from .markdown import code, table

METHODS = ("get", "head", "put", "post", "patch", "delete")
# Their bridges' pages list these.
FOREIGN = ("/conductor/", "/dropzone/", "/records365/")


def describe(url: str) -> str:
    # A proxy of the user's must not be asked for a server on loopback.
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/openapi.json") as response:
        paths = json.load(response)["paths"]
    subjects = defaultdict(list)
    for path, operations in sorted(paths.items()):
        if path.startswith(FOREIGN):
            continue
        for method in filter(operations.__contains__, METHODS):
            subjects[operations[method]["tags"][0]].append(row(method, path, operations[method]))
    headings = ["Route", "Does", "Query", "Needs"]
    return "\n\n".join(f"## {tag.capitalize()}\n\n{table(headings, rows)}" for tag, rows in sorted(subjects.items()))


def row(method: str, path: str, operation: dict[str, Any]) -> list[str]:
    query = [each["name"] for each in operation.get("parameters", []) if each["in"] == "query"]
    actions = [action for way in operation.get("security", []) for needed in way.values() for action in needed]
    needs = " or ".join(map(code, actions)) or ("Any token" if path.startswith("/v1/") else "")
    return [code(f"{method.upper()} {path}"), operation["summary"], ", ".join(map(code, query)), needs]
