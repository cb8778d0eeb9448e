"""A worker on Conductor's Python SDK. It reads the SDK's own variables, and stops when its input closes."""

import sys
import time

from conductor.client.automator.task_handler import TaskHandler
from conductor.client.configuration.configuration import Configuration
from conductor.client.context.task_context import TaskInProgress, get_task_context
from conductor.client.http.models.task_def import TaskDef
from conductor.client.orkes.orkes_task_client import OrkesTaskClient
from conductor.client.worker.exception import NonRetryableException
from conductor.client.worker.worker_task import worker_task

CHORE = TaskDef(name="chore", retry_count=1, retry_delay_seconds=0, description="Does as it is told")


@worker_task("chore", thread_count=4, register_task_def=True, task_def=CHORE)
def chore(step: str):
    context = get_task_context()
    if step == "log":
        OrkesTaskClient(Configuration()).add_task_log(context.get_task_id(), 'sent "early"\n')
        context.add_log("sent with the result")
    if step == "fail" or (step == "fail once" and context.get_retry_count() == 0):
        raise RuntimeError("it broke")
    if step == "refuse":
        raise NonRetryableException("it never will")
    if step == "call back" and context.get_poll_count() == 1:
        return TaskInProgress(callback_after_seconds=1, output={"half": True})
    return {"retries": context.get_retry_count(), "polls": context.get_poll_count(), "saved": context.task.output_data}


@worker_task("slow", domain="eu", lease_extend_enabled=True)
def slow(seconds: int):
    time.sleep(seconds)
    return {}


if __name__ == "__main__":
    with TaskHandler(configuration=Configuration()) as handler:
        handler.start_processes()
        sys.stdin.read()
