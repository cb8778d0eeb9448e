"""The host that a server is."""

import logging
from collections.abc import Sequence

from wit_world.imports import blobs, config, job, jobs, log, page, secrets, state, steps
from wit_world.imports import wharfie_worker_types as types

from .._checks import binary, text, whole
from .._errors import encodable
from .._host import Counts, Details, Incoming, NoResult, Options, Outgoing, Table
from .._messages import Body
from .._time import milliseconds
from . import database, http
from .refusals import refusable

_KEYS_IN_A_PAGE = 1000


class LogHandler(logging.Handler):
    """Writes to the attempt's log."""

    def emit(self, record: logging.LogRecord) -> None:
        levels = [(logging.ERROR, log.Level.ERROR), (logging.WARNING, log.Level.WARN), (logging.INFO, log.Level.INFO)]
        level = next((level for least, level in levels if record.levelno >= least), log.Level.DEBUG)
        try:
            log.write(level, encodable(self.format(record)))
        except Exception:
            self.handleError(record)


class _Source:
    def __init__(self, id: str) -> None:
        self._reader = blobs.Reader.open(text(id, "a blob's id"))

    def size(self) -> int:
        return self._reader.size()

    def content_type(self) -> str:
        return self._reader.content_type()

    @refusable
    def read(self, most: int) -> bytes:
        return self._reader.read(most)

    def seek(self, offset: int) -> None:
        self._reader.seek(whole(offset, "an offset", 0))


class _Sink:
    def __init__(self, content_type: str) -> None:
        self._writer = blobs.Writer.create(text(content_type, "a content type"))

    @refusable
    def write(self, content: bytes) -> None:
        self._writer.write(binary(content, "a blob's content"))

    @refusable
    def finish(self, keep_for: int | None) -> str:
        return blobs.Writer.finish(self._writer, keep_for)


def to_wit(body: Body) -> types.Body:
    return types.Body(text(body.content_type, "a content type"), binary(body.content, "a body's content"))


def _from_wit(body: types.Body) -> Body:
    return Body(body.bytes, body.content_type)


def _options(options: Options | None) -> jobs.Options | None:
    if options is None:
        return None
    made = jobs.Options()
    if options.delay is not None:
        made.set_delay(milliseconds(options.delay))
    if options.at is not None:
        made.set_at(milliseconds(options.at.timestamp()))
    if options.priority is not None:
        made.set_priority(int(options.priority))
    if options.ttl is not None:
        made.set_ttl(milliseconds(options.ttl))
    if options.attempts is not None:
        made.set_attempts(int(options.attempts))
    if options.key is not None:
        made.set_key(options.key)
    if options.unique is not None:
        made.set_unique(options.unique, bool(options.replace))
    for name, value in (options.headers or {}).items():
        made.set_header(name, value)
    for tag in options.tags:
        made.add_tag(tag)
    return made


class Server:
    @property
    def job(self) -> Details:
        return job

    def report_progress(self, fraction: float, message: str) -> None:
        job.report_progress(fraction, message)

    @refusable
    def describe_failure(self, code: str, details: str) -> None:
        job.describe_failure(text(code, "a failure's code"), details)

    def log_error(self, message: str) -> None:
        log.write(log.Level.ERROR, message)

    def config(self) -> str:
        return config.all()

    @refusable
    def secret(self, name: str) -> str:
        return secrets.get(text(name, "a secret's name"))

    @refusable
    def enqueue(self, queue: str, payload: Body, options: Options | None) -> str:
        return jobs.enqueue(text(queue, "a queue's name"), to_wit(payload), _options(options))

    def send(self, request: Outgoing) -> Incoming:
        return http.send(request)

    @refusable
    def get(self, key: str) -> bytes | None:
        return state.get(text(key, "a key"))

    @refusable
    def set(self, key: str, value: bytes, expires_in: int | None) -> None:
        state.set(text(key, "a key"), binary(value, "a raw value"), expires_in)

    @refusable
    def delete(self, key: str) -> None:
        state.delete(text(key, "a key"))

    @refusable
    def add(self, key: str, amount: int) -> None:
        state.add(text(key, "a key"), whole(amount, "an amount"))

    @refusable
    def list_keys(self, prefix: str, after: str | None) -> tuple[list[str], str | None]:
        found = state.list_keys(text(prefix, "a prefix"), after, _KEYS_IN_A_PAGE)
        return found.keys, found.next

    def begin_step(self, name: str) -> bytes | str | None:
        recalled = steps.begin(text(name, "a step's name"))
        return None if recalled is None else recalled.value

    def finish_step(self, value: bytes) -> None:
        steps.finish(value)

    def fail_step(self, message: str, is_fatal: bool) -> None:
        steps.fail(message, is_fatal)

    def sleep(self, name: str, duration: int) -> None:
        steps.sleep(text(name, "a step's name"), duration)

    def wait_for_signal(self, name: str, timeout: int) -> Body | None:
        body = steps.wait_for_signal(text(name, "a signal's name"), timeout)
        return None if body is None else _from_wit(body)

    @refusable
    def add_child(self, queue: str, payload: Body, options: Options | None) -> None:
        steps.add_child(text(queue, "a queue's name"), to_wit(payload), _options(options))

    def join(self, name: str) -> Counts:
        counts = steps.join(text(name, "a step's name"))
        return Counts(counts.done, counts.dead, counts.cancelled, counts.expired)

    def results(self, name: str, start: int) -> list[Body | NoResult]:
        ends = (each.value for each in steps.results(name, start))
        return [
            _from_wit(end) if isinstance(end, types.Body) else NoResult(end.id, end.state, end.message) for end in ends
        ]

    @refusable
    def open_blob(self, id: str) -> _Source:
        return _Source(id)

    @refusable
    def create_blob(self, content_type: str) -> _Sink:
        return _Sink(content_type)

    def query(self, upstream: str, statement: str, parameters: Sequence[object]) -> Table:
        return database.query(upstream, statement, parameters)

    @refusable
    def begin(self, upstream: str) -> database.Transaction:
        return database.Transaction(upstream)

    def add_item(self, item: str) -> None:
        page.add_item(item)

    def add_channel(self, channel: str) -> None:
        page.add_channel(channel)

    def reject(self, id: str, cause: str) -> None:
        page.reject(id, cause)
