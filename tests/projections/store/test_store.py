"""What both read-model stores promise."""

import asyncio

import pytest

from thrice.events.refusals import Unavailable
from thrice.projections.store.postgres import PostgresStore
from thrice.projections.store.sqlite import SqliteStore
from thrice.projections.store.store import placeholders

INSERT = "INSERT INTO scores VALUES ($1, $2)"


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return SqliteStore, tmp_path / "read.db"
    return PostgresStore, request.getfixturevalue("postgres_url")


@pytest.fixture
async def other(place):
    kind, where = place
    yield (store := kind(where))
    await store.close()


@pytest.fixture
async def store(place):
    kind, where = place
    store = kind(where)
    assert await store.tables() == []
    async with store.transaction() as tx:
        await tx.execute("CREATE TABLE scores (name TEXT PRIMARY KEY, score BIGINT)")
        await tx.execute(INSERT, "ada", 1)
    yield store
    await store.close()


async def test_values_come_back_as_they_went_in(store, other):
    rows = [("007", 2**63 - 1), ("é🙂 '$1'", None)]
    async with store.transaction() as tx:
        await tx.execute_many(INSERT, iter(rows))
        await tx.execute_many(INSERT, iter([]))
    sql = f"SELECT name, score FROM scores WHERE name IN ({placeholders(2, 1)}) ORDER BY name"
    assert await other.rows(sql, "007", "é🙂 '$1'") == rows


async def test_parameters_go_by_number_and_not_by_order(store):
    assert await store.row("SELECT name FROM scores WHERE score = $2 AND name = $1", "ada", 1) == ("ada",)


async def test_a_sum_is_an_int(store):
    (total,) = await store.row("SELECT sum(score) FROM scores")
    assert (type(total), total) == (int, 1)


async def test_a_search_for_nul_finds_nothing(store):
    assert await store.row("SELECT 1 FROM scores WHERE name = $1", "ada\0") is None


async def test_a_transaction_that_fails_leaves_nothing(store):
    async def fail():
        async with store.transaction() as tx:
            await tx.execute(INSERT, "bob", 2)
            await tx.execute("CREATE TABLE more (name TEXT)")
            raise LookupError

    with pytest.raises(LookupError):
        await fail()
    assert await store.rows("SELECT name FROM scores") == [("ada",)]
    assert await store.tables() == ["scores"]


async def test_a_cancelled_writer_gives_up_its_turn(store, other):
    written = asyncio.Event()

    async def hang():
        async with store.transaction() as tx:
            await tx.execute(INSERT, "bob", 2)
            written.set()
            await asyncio.Future()

    hanging = asyncio.create_task(hang())
    await written.wait()
    hanging.cancel()
    await asyncio.wait([hanging])
    async with other.transaction() as tx:
        assert await tx.rows("SELECT name FROM scores") == [("ada",)]


async def test_writers_in_several_processes_take_turns(store, place):
    kind, where = place

    async def add_ten():
        own = kind(where)

        async def add_one():
            async with own.transaction() as tx:
                (score,) = await tx.row("SELECT score FROM scores")
                await asyncio.sleep(0.001)
                await tx.execute("UPDATE scores SET score = $1", score + 1)

        await asyncio.gather(*(add_one() for _ in range(10)))
        await own.close()

    await asyncio.gather(*(asyncio.to_thread(asyncio.run, add_ten()) for _ in range(3)))
    assert await store.row("SELECT score FROM scores") == (31,)


async def test_a_snapshot_ignores_what_is_committed_meanwhile(store, other):
    async with store.snapshot() as reader:
        assert await reader.row("SELECT score FROM scores") == (1,)
        async with other.transaction() as tx:
            await tx.execute("UPDATE scores SET score = 2")
        assert await reader.row("SELECT score FROM scores") == (1,)
    assert await store.row("SELECT score FROM scores") == (2,)


async def test_a_reader_outlives_a_rebuild_by_another_process(store, other):
    assert await store.rows("SELECT name FROM scores") == [("ada",)]
    async with other.transaction() as tx:
        await tx.execute("DROP TABLE scores")
    with pytest.raises(Unavailable):
        await store.rows("SELECT name FROM scores")
    async with other.transaction() as tx:
        await tx.execute("CREATE TABLE scores (name TEXT)")
    assert await store.rows("SELECT name FROM scores") == []
