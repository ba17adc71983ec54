"""Run the workload with pydantic-evals, through the openai client or aiohttp."""

from __future__ import annotations

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains
from workload import (
    API_KEY,
    MODEL,
    chat_body,
    chat_url,
    make_parser,
    questions,
    verdict,
)

Ask = Callable[[str], Awaitable[str]]

# Each client is imported where it is used, so that neither pays for the other.


@asynccontextmanager
async def with_aiohttp(args: argparse.Namespace) -> AsyncIterator[Ask]:
    import aiohttp

    url = chat_url(args.url)
    connector = aiohttp.TCPConnector(limit=args.concurrency)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:

        async def ask(question: str) -> str:
            async with session.post(url, json=chat_body(question)) as response:
                reply = await response.json()
            return str(reply["choices"][0]["message"]["content"])

        yield ask


@asynccontextmanager
async def with_openai(args: argparse.Namespace) -> AsyncIterator[Ask]:
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=args.url, api_key=API_KEY) as client:

        async def ask(question: str) -> str:
            reply = await client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": question}])
            return reply.choices[0].message.content or ""

        yield ask


CLIENTS = {"aiohttp": with_aiohttp, "openai": with_openai}


async def run(args: argparse.Namespace) -> int:
    dataset = Dataset[str, str, Any](
        name="echo",
        cases=[Case(name=q, inputs=q, evaluators=(Contains(value=q),)) for q in questions(args.cases)],
    )
    async with CLIENTS[args.client](args) as ask:
        report = await dataset.evaluate(
            ask,
            repeat=args.attempts,
            max_concurrency=args.concurrency,
            progress=False,
        )
    return sum(bool(case.assertions) and all(a.value for a in case.assertions.values()) for case in report.cases)


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--client", choices=sorted(CLIENTS), default="aiohttp")
    args = parser.parse_args()
    return verdict(asyncio.run(run(args)), args)


if __name__ == "__main__":
    sys.exit(main())
