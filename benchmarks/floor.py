"""The floor: make the calls with bare aiohttp, check each reply, store nothing."""

from __future__ import annotations

import argparse
import asyncio
import sys

import aiohttp
from workload import chat_body, chat_url, make_parser, questions, verdict


async def run(args: argparse.Namespace) -> int:
    url = chat_url(args.url)
    pending = (q for q in questions(args.cases) for _ in range(args.attempts))

    async def worker(session: aiohttp.ClientSession) -> int:
        passed = 0
        for question in pending:
            async with session.post(url, json=chat_body(question)) as response:
                reply = await response.json()
            passed += question in reply["choices"][0]["message"]["content"]
        return passed

    connector = aiohttp.TCPConnector(limit=args.concurrency)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
        workers = (worker(session) for _ in range(args.concurrency))
        return sum(await asyncio.gather(*workers))


def main() -> int:
    args = make_parser(__doc__).parse_args()
    return verdict(asyncio.run(run(args)), args)


if __name__ == "__main__":
    sys.exit(main())
