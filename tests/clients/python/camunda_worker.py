"""A worker on Camunda's Python SDK. It reads the SDK's own variables, and stops when its input closes."""

import asyncio
import os
import sys
import threading

from camunda_orchestration_sdk import CamundaAsyncClient, WorkerConfig
from camunda_orchestration_sdk.models import (
    JobUpdateRequest,
    MessagePublicationRequest,
    ProcessCreationById,
)
from camunda_orchestration_sdk.runtime.job_worker import ConnectedJobContext, JobError, JobFailure


async def chore(job: ConnectedJobContext):
    variables = job.variables.to_dict()
    match variables["step"]:
        case "throw":
            raise JobError("BUSY", "later")
        case "fail":
            raise JobFailure("it broke", retries=job.retries - 1, retry_back_off=30_000)
        case "extend":
            update = {"changeset": {"timeout": 60_000}, "jobLeaseToken": job.job_lease_token}
            await job.client.update_job(job.job_key, data=JobUpdateRequest.from_dict(update))
            return {"extended": True}
        case "publish":
            message = {"name": "OrderPaid", "correlationKey": "42", "messageId": "m", "timeToLive": 1000}
            published = await job.client.publish_message(data=MessagePublicationRequest.from_dict(message))
            return {"key": published.message_key}
        case "start":
            start = ProcessCreationById.from_dict({"processDefinitionId": "order", "variables": {"n": 1}})
            started = await job.client.create_process_instance(data=start)
            return {"key": started.process_instance_key}
    return {"headers": job.custom_headers.to_dict(), "variables": variables}


async def main():
    async with CamundaAsyncClient() as client:
        config = WorkerConfig("chore", job_timeout_milliseconds=30_000, fetch_variables=["step"], with_lease=True)
        client.create_job_worker(config, chore)
        await client.run_workers()


def stop_with_input():
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=stop_with_input, daemon=True).start()
    asyncio.run(main())
