import asyncio


async def until(condition, patience_s=60):
    """The first true answer of an async `condition`."""
    async with asyncio.timeout(patience_s):
        while not (met := await condition()):
            await asyncio.sleep(0.01)
    return met
