"""`thrice run`, `stop` and `resume`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from thrice.events.log.jobs import Job
from thrice.events.parsing import parse
from thrice.events.refusals import InvalidRequest
from thrice.events.runs.commands import OfRun, StartRun
from thrice.events.runs.events import Readiness, Status
from thrice.events.runs.plans import ToolMode
from thrice.events.values import Json
from thrice.services.cli.exports import ReportKind, write_report
from thrice.services.cli.money import confirm_cost
from thrice.services.cli.report import heading, show_run
from thrice.services.cli.results import whole_run
from thrice.services.cli.session import RunArgument, Session, SuiteArgument, YesOption, command
from thrice.services.cli.suites import ForceOption, read_suite, save_suite
from thrice.services.cli.watching import watch
from thrice.services.operations.money import ESTIMATE, Estimate
from thrice.services.operations.principals import LOCAL_TENANT
from thrice.services.operations.results import GET_RUN, GET_RUN_SUMMARY
from thrice.services.operations.runs import START_RUN, STOP_RUN

_EXIT_CODES = {
    Readiness.READY: 0,
    Readiness.READY_WITH_RESERVATIONS: 0,
    Readiness.NOT_READY: 1,
    Readiness.INCONCLUSIVE: 3,
}

_Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 when the run is ready with reservations.")]


@command
async def run(
    session: Session,
    suite: SuiteArgument,
    target: Annotated[str | None, typer.Option(help="Test this target instead of the suite's.")] = None,
    attempts: Annotated[int | None, typer.Option(help="Attempts for each case.")] = None,
    concurrency: Annotated[int | None, typer.Option(help="Attempts in flight.  Default: 16.")] = None,
    outputs: Annotated[Path | None, typer.Option(help="Judge these outputs, one for each case.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Call the target even for cases that store outputs.")] = False,
    from_run: Annotated[str | None, typer.Option(metavar="RUN", help="Judge that run's conversations again.")] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="ID", help="Run only this case. Repeatable.")] = None,
    compare: Annotated[str | None, typer.Option(metavar="TARGET", help='A baseline to run too, or "live".')] = None,
    tools: Annotated[ToolMode, typer.Option(help="How tools answer.")] = ToolMode.SIMULATED,
    max_cost: Annotated[str | None, typer.Option(metavar="AMOUNT", help="Stop when the total reaches this.")] = None,
    meta: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A label for the run. Repeatable.")] = None,
    yes: YesOption = False,
    force: ForceOption = False,
    strict: _Strict = False,
    junit: Annotated[Path | None, typer.Option(help="Write a JUnit report here.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report here.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write a summary for a pull request here.")] = None,
) -> int:
    """Run a suite. Exits 0 when ready, 1 when not ready, 3 when inconclusive, and 2 on bad input."""
    written = read_suite(session, suite)
    asked: dict[ReportKind, Path | None] = {"junit": junit, "html": html, "markdown": markdown}
    files = {kind: path for kind, path in asked.items() if path}
    for path in files.values():
        path.parent.mkdir(parents=True, exist_ok=True)  # a bad path is better found before the run than after
    fields = {
        "target": target,
        "attempts": attempts,
        "concurrency": concurrency,
        "outputs": _outputs(outputs),
        "fresh": fresh,
        "from_run": await session.run_id(from_run) if from_run else None,
        "only": only,
        "compare": compare in ("live", "@live", "true") or compare,
        "tools": tools,
        "max_cost": max_cost,
        "meta": dict(map(_label, meta or ())),
    }
    start = parse(StartRun, fields, lambda place: f"--{str(place[0]).replace('_', '-')}")
    start = start.model_copy(update={"suite": written})
    # The estimate checks the whole run, so that a faulty one does not freeze a version of its target.
    await confirm_cost(session, await session.call(ESTIMATE, Estimate.of(start)), yes=yes)
    if session.is_embedded:
        await save_suite(session, written, force=force)
        start = start.model_copy(update={"suite": None, "suite_id": written.suite_id})
    started = await session.call(START_RUN, start, key=None if session.is_embedded else os.urandom(16).hex())
    session.terminal.line(*heading(started))
    return await _see_through(session, started.run_id, files, strict=strict)


@command
async def resume(session: Session, run: RunArgument, strict: _Strict = False) -> int:
    """Go on with a run whose process died. No stored attempt is made again."""
    found = await session.call(GET_RUN_SUMMARY, {"run_id": await session.run_id(run)})
    session.terminal.line(*heading(found))
    await _adopt(session, found.run_id)
    return await _see_through(session, found.run_id, {}, strict=strict)


@command
async def stop(session: Session, run: RunArgument) -> None:
    """Stop a run, keeping every finished attempt."""
    stopping = await session.call(STOP_RUN, {"run_id": await session.run_id(run)})
    if stopping.status is Status.RUNNING:
        await _adopt(session, stopping.run_id)
    stopped = await session.answer(STOP_RUN, OfRun(run_id=stopping.run_id), wait_s=30)
    session.terminal.line(stopped.headline)


async def _adopt(session: Session, run_id: str) -> None:
    """On the embedded store, take over a run if it has no living owner. A service does so by itself."""
    if session.is_embedded:
        async with (await session.app()).jobs.starting(Job(LOCAL_TENANT, "run", run_id)):
            pass


async def _see_through(session: Session, run_id: str, files: dict[ReportKind, Path], *, strict: bool) -> int:
    await watch(session, run_id)
    finished = await whole_run(session, run_id, every_case=session.terminal.as_json)
    session.terminal.json(GET_RUN.dump(finished))
    show_run(session.terminal, finished)
    for kind, path in files.items():
        await write_report(session, run_id, kind, path)
    return 1 if strict and finished.readiness is Readiness.READY_WITH_RESERVATIONS else _EXIT_CODES[finished.readiness]


def _outputs(path: Path | None) -> list[Json] | None:
    if path is None:
        return None
    from thrice.services.files.outputs import load_outputs

    return load_outputs(path)


def _label(given: str) -> tuple[str, str]:
    key, equals, value = given.partition("=")
    if not key or not equals:
        raise InvalidRequest(f'--meta: "{given}" is not K=V. Write it as in --meta commit=4f2a9c1.')
    return key, value
