"""Worker processes of Conductor's Python SDK, which run until stdin closes."""

import json
import logging
import signal
import sys

from conductor.client.automator.task_handler import TaskHandler
from conductor.client.configuration.configuration import Configuration
from conductor.client.configuration.settings.authentication_settings import (
    AuthenticationSettings,
)
from conductor.client.worker.worker import Worker


def greet(name: str) -> dict:
    return {"greeting": f"Hello, {name}!"}


async def greet_async(name: str) -> dict:
    return greet(name)


def main() -> None:
    settings = json.loads(sys.argv[1])
    configuration = Configuration(
        server_api_url=settings["url"],
        authentication_settings=AuthenticationSettings(
            settings["key"], settings["secret"]
        ),
        log_level=logging.ERROR,
    )
    # The SDK gives each worker a process.
    workers = [
        Worker(
            task_definition_name=settings["taskType"],
            execute_function=greet_async if settings["asynchronous"] else greet,
            poll_interval=settings["pollIntervalMs"],
            thread_count=settings["concurrency"],
        )
        for _ in range(settings["processes"])
    ]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with TaskHandler(
        workers, configuration, scan_for_annotated_workers=False
    ) as handler:
        handler.start_processes()
        print("ready", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
