"""Makes the attempts of an agent that Thrice cannot call, and reports each one for Thrice to score.

export NATS_URL=nats://127.0.0.1:4222 THRICE_SERVER=http://127.0.0.1:8400 THRICE_TOKEN=…
python runner.py TENANT &
thrice run suite.yaml
"""

import asyncio
import json
import os
import sys

import aiohttp
import nats

TARGET = "external:phone@1"


async def call_the_agent(case):
    """Yours would place a call, and could report its `messages`."""
    return {"output": "We open at noon." if "open" in case["input"] else "I will put you through."}


async def carry_out(http, run):
    address = f"{os.environ['THRICE_SERVER']}/v1/evaluations/runs/{run['run_id']}"
    async with http.get(f"{address}/suite") as answer:
        suite = await answer.json()
    for case in suite["cases"]:
        for attempt in range(1, run["attempts"] + 1):
            try:
                report = await call_the_agent(case)
            except OSError as error:
                report = {"error": str(error)}  # could not run, which is not the agent's failure
            async with http.post(f"{address}/attempts", json={"case_id": case["id"], "attempt": attempt} | report):
                pass


async def listen(tenant):
    headers = {"Authorization": f"Bearer {os.environ['THRICE_TOKEN']}"}
    async with (
        await nats.connect(os.environ["NATS_URL"]) as bus,
        aiohttp.ClientSession(headers=headers, raise_for_status=True) as http,
    ):
        starts = await bus.subscribe(f"thrice.events.{tenant}.run.*.started")
        await bus.flush()
        print(f"Waiting for runs of {TARGET}.", flush=True)
        async for event in starts.messages:
            if (run := json.loads(event.data)["data"])["target"] == TARGET:
                try:
                    await carry_out(http, run)
                except aiohttp.ClientError as error:
                    print(f"Left {run['run_id']}: {error}", file=sys.stderr)


if __name__ == "__main__":
    asyncio.run(listen(sys.argv[1]))
