"""Tests a saved suite's draft and, if it is ready, puts that very draft live. It speaks only to the bus.

thrice push suite.yaml
NATS_URL=nats://127.0.0.1:4222 THRICE_TOKEN=… python pipeline.py TENANT SUITE_ID VERSION
"""

import asyncio
import json
import os
import sys
import uuid

import nats


async def send(bus, tenant, command, **fields):
    answers = await bus.subscribe(bus.new_inbox(), max_msgs=1)
    headers = {
        "Authorization": f"Bearer {os.environ['THRICE_TOKEN']}",
        "Idempotency-Key": str(uuid.uuid4()),
        "Thrice-Reply-To": answers.subject,
    }
    await bus.jetstream().publish(f"thrice.commands.{tenant}.{command}", json.dumps(fields).encode(), headers=headers)
    answer = json.loads((await answers.next_msg(timeout=60)).data)
    if "error" in answer:
        raise RuntimeError(f"{command} was refused: {answer['error']['message']}")
    return answer["result"]


async def promote(tenant, suite_id, version):
    async with await nats.connect(os.environ["NATS_URL"]) as bus:
        # Listen first: a short run can end before its start is answered.
        endings = await bus.subscribe(f"thrice.events.{tenant}.run.*.finished")
        started = await send(bus, tenant, "StartRun", suite_id=suite_id, trigger="promotion")
        async with asyncio.timeout(3600):
            async for event in endings.messages:
                if (run := json.loads(event.data)["data"])["run_id"] == started["run_id"]:
                    break
        if run["readiness"] != "ready" or not run["full"]:
            print(f"Not promoted: {run['run_id']} is {run['readiness']}.")
            return 1
        # With the fingerprint, a draft that was edited during the run is refused.
        await send(bus, tenant, "GoLive", target=run["target"], version=version, fingerprint=run["fingerprint"])
        print(f"{run['target']} is live as version {version}.")
        return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(promote(*sys.argv[1:])))
