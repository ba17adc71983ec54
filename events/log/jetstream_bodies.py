"""Large bodies, in a JetStream object store that any NATS client can read.

The client's own `put` replaces an object and purges its chunks under whoever is reading them. Here an object is
written once, and lists the positions of its chunks, so that a chunk which was sent twice does no harm.
"""

import base64
import hashlib
import json
import os
from contextlib import suppress
from functools import partial

import nats
from nats.aio.client import Client
from nats.js.errors import APIError

from thrice.events.log.jetstream_requests import (
    READ_PATIENCE_S,
    REQUEST_S,
    WRITE_PATIENCE_S,
    find,
    persist,
    write_once,
)
from thrice.events.log.log import Stored

BUCKET = "THRICE_BODIES"
BODIES_STREAM = f"OBJ_{BUCKET}"
CHUNK_BYTES = 256 * 1024

_POSITIONS = "Thrice-Chunks"


class Bodies:
    def __init__(self, nc: Client) -> None:
        self._nc, self._js = nc, nc.jetstream(timeout=REQUEST_S)

    async def put(self, name: str, body: bytes) -> None:
        if (positions := await self._positions(name)) is not None:
            if not positions or await self._find(position=positions[0]):
                return
            # An erasure was interrupted, or overtook the writer.
            await self.erase(name)
        upload = f"{_uploads(name)}.{os.urandom(8).hex()}"
        positions = [
            await self._put_chunk(upload, start, body[start : start + CHUNK_BYTES])
            for start in range(0, len(body), CHUNK_BYTES)
        ]
        entry = _entry(name, upload, body, positions)
        publish = partial(write_once, self._js, BODIES_STREAM, _entry_subject(name), entry)
        if (await persist(self._nc, WRITE_PATIENCE_S, publish)).payload != entry:
            await self._remove(positions)

    async def get(self, name: str) -> bytes | None:
        if (positions := await self._positions(name)) is None:
            return None
        chunks = []
        for position in positions:
            if (chunk := await self._find(position=position)) is None:
                return None
            chunks.append(chunk.payload)
        return b"".join(chunks)

    async def erase(self, name: str) -> None:
        await self._remove(await self._positions(name) or [])
        # The wildcard takes the chunks of writers that died halfway.
        for subject in (_chunk_subject(f"{_uploads(name)}.*"), _entry_subject(name)):
            await persist(self._nc, WRITE_PATIENCE_S, partial(self._js.purge_stream, BODIES_STREAM, subject=subject))

    async def _put_chunk(self, upload: str, start: int, chunk: bytes) -> int:
        publish = partial(self._js.publish, _chunk_subject(upload), chunk, headers={"Nats-Msg-Id": f"{upload}.{start}"})
        return (await persist(self._nc, WRITE_PATIENCE_S, publish)).seq

    async def _remove(self, positions: list[int]) -> None:
        """Deleting a message overwrites it on disk, which a purge does not."""

        async def delete(position: int) -> None:
            with suppress(APIError):
                await self._js.delete_msg(BODIES_STREAM, position)
            if await find(self._js, BODIES_STREAM, position=position):
                raise nats.errors.Error("a body could not be deleted")

        for position in positions:
            await persist(self._nc, WRITE_PATIENCE_S, partial(delete, position))

    async def _positions(self, name: str) -> list[int] | None:
        entry = await self._find(subject=_entry_subject(name))
        return [int(position) for position in json.loads(entry.payload)["headers"][_POSITIONS]] if entry else None

    async def _find(self, *, subject: str | None = None, position: int | None = None) -> Stored | None:
        request = partial(find, self._js, BODIES_STREAM, subject=subject, position=position)
        return await persist(self._nc, READ_PATIENCE_S, request)


def _uploads(name: str) -> str:
    return name.replace("/", "_")


def _chunk_subject(upload: str) -> str:
    return f"$O.{BUCKET}.C.{upload}"


def _entry_subject(name: str) -> str:
    return f"$O.{BUCKET}.M.{base64.urlsafe_b64encode(name.encode()).decode()}"


def _entry(name: str, upload: str, body: bytes, positions: list[int]) -> bytes:
    fields = {
        "name": name,
        "bucket": BUCKET,
        "nuid": upload,
        "size": len(body),
        "chunks": len(positions),
        "digest": f"SHA-256={base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode()}",
        "headers": {_POSITIONS: [str(position) for position in positions]},
    }
    return json.dumps(fields).encode()
