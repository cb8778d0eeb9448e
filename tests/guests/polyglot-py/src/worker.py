"""The twin of `tests/guests/polyglot`, which says what each handler is for."""

import itertools
import logging
import random
import secrets
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import wharfie
from wharfie import Body, CallError, Context, Options, Request, Response
from wharfie.connectors import Binary, Connector, Entry, Next

HOUR = timedelta(hours=1)

logger = logging.getLogger(__name__)
logger.setLevel(logging.DEBUG)
made_before_the_snapshot = random.Random()
jobs = itertools.count(1)


def refusal(call):
    try:
        call()
    except CallError as error:
        return error


@wharfie.task(queue="echo")
def echo(payload):
    return payload


@wharfie.task(queue="shout")
def shout(body: Body):
    return Body(body.content.upper(), body.content_type)


@wharfie.task(queue="outcome")
def outcome(ctx: Context, kind: str):
    ctx.state.add(f"outcome-{kind}")
    match kind:
        case "again":
            return ctx.job.checkpoint() or wharfie.Again(checkpoint={"page": 2})
        case "snooze":
            raise wharfie.Snooze(HOUR)
        case "abandon":
            raise wharfie.Abandon("not wanted")
        case "retry":
            raise wharfie.Retry("not now")
        case "fatal":
            raise wharfie.Fatal("not ever", code="NO_STOCK", details={"left": 0})


@wharfie.task(queue="details")
def details(ctx: Context):
    ctx.report_progress(0.5, "half")
    names = ["id", "queue", "content_type", "key", "tags", "attempt", "max_attempts", "idempotency_key"]
    return {name: getattr(ctx.job, name) for name in names} | {"colour": ctx.job.headers.get("colour")}


@wharfie.task(queue="state")
def state(ctx: Context, payload):
    before = ctx.state.get("kept-value")
    ctx.state.set("kept-value", payload)
    ctx.state.set("kept-brief", True, expires_in=HOUR)
    ctx.state.set("kept-gone", True)
    ctx.state.delete("kept-gone")
    ctx.state.add("kept-total", 2)
    return {"before": before, "total": ctx.state.get("kept-total", into=int), "keys": list(ctx.state.keys("kept-"))}


@wharfie.task(queue="spawn")
def spawn(ctx: Context, payload):
    options = Options(delay=HOUR, priority=3, key="k", unique="u", tags=["t"], headers={"colour": "red"})
    return {
        "plain": ctx.enqueue("echo", payload),
        "later": ctx.enqueue("echo", payload, options),
        "refused": str(refusal(lambda: ctx.enqueue("elsewhere", payload))),
    }


@wharfie.task(queue="steps")
def steps(ctx: Context, payload):
    def keep():
        ctx.state.add("stepped")
        return payload

    kept = ctx.step("keep", keep)
    ctx.sleep("nap", timedelta(milliseconds=1))
    return {"kept": kept, "child": ctx.call("child", "echo", payload)}


@wharfie.task(queue="blobs")
def blobs(ctx: Context, text: str):
    with ctx.blobs.create("text/plain") as writer:
        writer.write(text.encode())
        writer.write(text.encode())
    with ctx.blobs.open(writer.id) as reader:
        read = reader.read().decode()
    return {"id": writer.id, "size": reader.size, "content_type": reader.content_type, "text": read}


@wharfie.task(queue="sql")
def sql(ctx: Context, body: str):
    db, insert = ctx.sql("db"), "INSERT INTO notes VALUES ($1, $2)"
    with db.transaction() as kept:
        affected = kept.execute(insert, 1, body)
    with suppress(InterruptedError), db.transaction() as dropped:
        dropped.execute(insert, 2, body)
        raise InterruptedError
    rows = db.query("""SELECT id, body, true AS yes, NULL AS nothing, '{"a": [1]}'::jsonb AS doc FROM notes""")
    return {"affected": affected, "rows": rows, "code": refusal(lambda: db.query("SELECT 1 / 0")).sql_state}


@wharfie.task(queue="log")
def log(word: str):
    logger.debug("debug %s", word)
    logger.info("info %s", word)
    logger.warning("warn %s", word)
    logger.error("error %s", word)
    print("printed", word)


@wharfie.task(queue="config")
def config(ctx: Context):
    values = ctx.config
    return {"label": values["label"], "absent": values.get("absent"), "all": values, "secret": ctx.secret("TOKEN")}


@wharfie.task(queue="http")
def http(ctx: Context, payload):
    response = ctx.upstream("api").post("/orders", params={"page": 2}, headers={"X-Colour": "red"}, json=payload)
    refused = str(refusal(lambda: ctx.http.get("http://127.0.0.1:1/")))
    seen = response.headers.get("X-Seen")
    return {"status": response.status, "seen": seen, "body": response.json(), "refused": refused}


@wharfie.task(queue="crash")
def crash(ctx: Context, word: str):
    ctx.state.add("crashed")
    explode(word)


def explode(word):
    raise ValueError(f"cannot cope with {word}")


@wharfie.task(queue="chance")
def chance():
    values = [random.random(), made_before_the_snapshot.random(), uuid.uuid4(), secrets.token_hex()]
    return {"random": list(map(str, values)), "now": time.time_ns() // 1_000_000}


@dataclass
class Count:
    fail: bool = False


@wharfie.task(queue="count")
def count(order: Count):
    number = next(jobs)
    print("job", number)
    if order.fail:
        raise wharfie.Fatal("asked to fail")
    return number


@wharfie.reply
def serve(ctx: Context, request: Request):
    ctx.state.add("requests")
    if request.path == "/crash":
        explode("the request")
    seen = {
        "method": request.method,
        "path": request.path,
        "query": request.raw_query or None,
        "colour": request.headers.get("X-Colour"),
        "body": request.json(),
    }
    return Response(seen, status=201, headers={"X-Seen": "yes"})


@wharfie.connector
class Documents(Connector):
    def synchronise(self, ctx, channel, page):
        number = (page.cursor(int) or 0) + 1
        if number > 2:
            return Next()
        page.record(Entry(f"doc-{number}", f"Document {number}", version="1", binaries=[Binary("text")]))
        return Next(number, has_more=number == 1)

    def fetch(self, ctx, binary, out):
        out.write(f"The text of {binary.record}".encode())
