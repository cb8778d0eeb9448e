"""Steers generated requests at things that exist, since made-up names would only ever earn a 404."""

import os
import zlib
from itertools import pairwise
from pathlib import Path

import requests
import schemathesis

MANIFEST = """
name = "hello"
[config]
label = "text"
[queues.hello]
[hooks.events]
verify = "none"
queue = "hello"
[schedules.yearly]
cron = "0 0 1 1 *"
queue = "hello"
"""

api = requests.Session()
api.headers["Authorization"] = f"Bearer {os.environ['WHARFIE_TOKEN']}"


def call(method, path, **request):
    reply = api.request(method, f"{os.environ['WHARFIE_URL']}/v1/{path}", timeout=300, **request)
    if not reply.ok:
        raise RuntimeError(f"{method} {path}: {reply.text}")
    return reply


def furnish():
    """Makes one of each thing, and gives its name by the path segment that comes before it."""
    call("PUT", "workers/hello", files={"component": Path(os.environ["COMPONENT"]).read_bytes(), "manifest": MANIFEST})
    call("PUT", "queues/outside", json={})
    call("POST", "queues/outside/resume")
    call("PUT", "secrets/PASSWORD", data="swordfish")
    call("PUT", "workers/hello/state/kept", json=1)
    call("PUT", "connections/customer", json={"worker": "hello"})
    call("PUT", "namespaces/tenant", json={})
    job = call("POST", "queues/hello/jobs?wait=2s", json={"name": "Ada"}).json()
    call("POST", "queues/outside/jobs", json={})
    leases = call("POST", "queues/outside/leases?duration=10m").json()["leases"]
    return {
        "blobs": [call("POST", "blobs", data="bytes").json()["id"]],
        "config": ["label"],
        "connections": ["customer"],
        "hooks": ["events"],
        "jobs": [job["id"], *(lease["job"]["id"] for lease in leases)],
        "leases": [lease["token"] for lease in leases],
        "namespaces": ["tenant"],
        "queues": ["hello", "outside"],
        "schedules": ["yearly"],
        "secrets": ["PASSWORD"],
        "state": ["kept"],
        "workers": ["hello"],
        "{worker}": ["events"],
    }


known = furnish()


@schemathesis.hook
def before_call(context, case, kwargs):
    # A long poll would only test this script's patience.
    if isinstance(case.query, dict) and isinstance(case.query.get("wait"), str) and case.query["wait"][:1].isdigit():
        case.query["wait"] = "10ms"
    # What is deleted is missing from then on, so deletions keep their made-up names.
    if case.method == "DELETE":
        return
    for noun, segment in pairwise(case.path.split("/")):
        name = segment.strip("{}")
        names = known.get("workers" if name == "worker" else noun)
        if names and name != segment and name in (case.path_parameters or {}):
            # One name in four stays as it was generated.
            choice = zlib.crc32(ascii(case.path_parameters[name]).encode())
            if choice % 4:
                case.path_parameters[name] = names[choice // 4 % len(names)]
