from thrice.events.results.cases import CaseState, standing
from thrice.events.runs.plans import CaseOutline
from thrice.projections import case_results
from thrice.projections.store.postgres import PostgresStore

ROWS_READ = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'case_results%'"


async def test_postgres_finds_a_few_cases_without_reading_their_whole_run(postgres_url):
    cases = [
        CaseState(CaseOutline(id=f"c{n}", name="", fingerprint="", critical=True, attempts=1)) for n in range(3000)
    ]
    rows = [case_results.case_values(7, n, case, standing(case, compared=False), 0) for n, case in enumerate(cases)]
    store = PostgresStore(postgres_url)
    try:
        async with store.transaction() as tx:
            for statement in case_results.SCHEMA.split(";")[:-1]:
                await tx.execute(statement)
            await case_results.save_cases(tx, rows)
            (before,) = await tx.row(ROWS_READ)
            found = [*await case_results.cases_at(tx, 7, range(100)), await case_results.get_case(tx, 7, "c2000")]
            (after,) = await tx.row(ROWS_READ)
    finally:
        await store.close()

    assert sorted(row.case_index for row in found) == [*range(100), 2000]
    assert after - before == len(found)
