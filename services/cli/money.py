"""`thrice estimate`, `balance` and `credit`, and the cost card that other commands show before they spend."""

from pathlib import Path
from typing import Annotated

import typer

from thrice.events.parsing import parse
from thrice.events.refusals import InvalidRequest
from thrice.events.runs.commands import StartRun
from thrice.events.runs.plans import Source, ToolMode
from thrice.services.cli.session import Session, SuiteArgument, command
from thrice.services.cli.suites import read_suite
from thrice.services.cli.terminal import Styled
from thrice.services.operations.money import CREDIT_BALANCE, ESTIMATE, GET_BALANCE, Estimate
from thrice.services.views.cost_cards import Balance, CostCard, in_money


@command
async def estimate(
    session: Session,
    suite: SuiteArgument,
    target: Annotated[str | None, typer.Option(help="Test this target instead of the suite's.")] = None,
    attempts: Annotated[int | None, typer.Option(help="Attempts for each case.")] = None,
    outputs: Annotated[Path | None, typer.Option(help="Judge these outputs, one for each case.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Call the target even for cases that store outputs.")] = False,
    from_run: Annotated[str | None, typer.Option(metavar="RUN", help="Judge that run's conversations again.")] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="ID", help="Run only this case. Repeatable.")] = None,
    compare: Annotated[str | None, typer.Option(metavar="TARGET", help='A baseline to run too, or "live".')] = None,
    tools: Annotated[ToolMode, typer.Option(help="How tools answer.")] = ToolMode.SIMULATED,
) -> None:
    """Show what a run would cost and where its text would go. Nothing is saved or called."""
    from thrice.services.files.outputs import load_outputs

    written = read_suite(session, suite)
    fields = {
        "target": target,
        "attempts": attempts,
        "outputs": load_outputs(outputs) if outputs else None,
        "fresh": fresh,
        "from_run": await session.run_id(from_run) if from_run else None,
        "only": only,
        "compare": compare in ("live", "@live", "true") or compare,
        "tools": tools,
    }
    start = parse(StartRun, fields, lambda place: f"--{str(place[0]).replace('_', '-')}")
    card = await session.answer(ESTIMATE, Estimate.of(start.model_copy(update={"suite": written})))
    for line in _whole_card(card):
        session.terminal.line(line)


@command
async def balance(session: Session) -> None:
    """Show the balance, and what has some of it reserved."""
    _show_balance(session, await session.answer(GET_BALANCE, {}))


@command
async def credit(
    session: Session, amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="In US dollars, as in 25.00.")]
) -> None:
    """Add to the balance. From the first credit on, runs are held to it."""
    _show_balance(session, await session.answer(CREDIT_BALANCE, {"amount": amount}))


async def confirm_cost(session: Session, card: CostCard, *, yes: bool) -> None:
    """Show the card, and on a terminal ask before money is spent. Raises a `Refusal` if the answer is no."""
    terminal = session.terminal
    # What the balance does not cover is refused next, with the reason.
    asks = card.costs_money and card.affordable and not yes and terminal.is_interactive
    show = terminal.note if asks else terminal.line
    for line in _whole_card(card) if card.costs_money else [_short_card(card)]:
        show(line)
    if asks and not terminal.ask("Go ahead?"):
        raise InvalidRequest("Cancelled. Nothing was spent.")


def _whole_card(card: CostCard) -> list[Styled]:
    said = card.sentences
    details = [
        said.calibration,
        *(line.sentence for line in card.lines),
        said.default_prices,
        said.text_goes_to,
        _joined(said.attempts, said.source),
        _joined(said.tools, said.compare),
    ]
    headline = Styled(_joined(said.estimate, said.balance), "bold" if card.affordable else "bold red")
    return [headline, *(Styled(f"  {detail}", "dim") for detail in details if detail)]


def _short_card(card: CostCard) -> Styled:
    said = card.sentences
    text_goes_to = said.text_goes_to if said.calibration else None
    source = said.source if card.source is not Source.TARGET else None
    return Styled(_joined(said.estimate, text_goes_to, source, said.tools, said.compare), "dim")


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _show_balance(session: Session, held: Balance) -> None:
    session.terminal.line(held.sentence)
    rows = [[holder, in_money(amount, session.language, exact=True)] for holder, amount in held.reservations.items()]
    session.terminal.table(rows, indent="  ")
