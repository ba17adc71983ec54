import asyncio

from thrice.services.endpoints.gate import Gate


async def admitted(gate, callers):
    """How many of these callers get in at once. All have left when this returns."""
    entries = [asyncio.create_task(gate.enter("run")) for _ in range(callers)]
    await asyncio.sleep(0)
    count = gate.active
    for entry in entries:
        await entry
        gate.leave()
    return count


async def test_a_small_run_does_not_wait_behind_a_large_one():
    gate, order = Gate(1), []

    async def call(lane):
        await gate.enter(lane)
        order.append(lane)
        await asyncio.sleep(0)
        gate.leave()

    await asyncio.gather(*map(call, ["large"] * 100 + ["small"] * 2))
    assert order[:5] == ["large", "large", "small", "large", "small"]


async def test_concurrency_drops_on_a_429_and_recovers():
    gate = Gate(64)
    for _ in range(5):
        await gate.enter("run")
    gate.throttled()
    for _ in range(5):
        gate.leave()
    assert await admitted(gate, 100) == 4
    for _ in range(500):
        gate.answered()
    assert await admitted(gate, 100) == 64


async def test_cancelled_callers_keep_no_slot():
    gate = Gate(1)
    await gate.enter("run")
    waiting, let_in = (asyncio.create_task(gate.enter("run")) for _ in range(2))
    await asyncio.sleep(0)
    waiting.cancel()
    gate.leave()
    let_in.cancel()
    await asyncio.gather(waiting, let_in, return_exceptions=True)
    assert gate.active == 0
    assert await admitted(gate, 3) == 1
