"""`thrice init`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from thrice.events.refusals import Conflict
from thrice.services.cli.terminal import Styled, Terminal

_EXAMPLE = Path(__file__).parents[1] / "example"
_FILES = {
    "suite.yaml": "the tests, and the agent's flow",
    "agent.py": "a table-booking agent with two bugs",
    "thrice.toml": "where Thrice finds the agent",
}


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path()) -> None:
    """Write a working example to edit. It needs no key and no model."""
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise Conflict(f"{folder / taken[0]} exists already, and nothing was written. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        shutil.copyfile(_EXAMPLE / name, folder / name)
    terminal = Terminal(as_json=False)
    terminal.table([(str(folder / name), Styled(about, "dim")) for name, about in _FILES.items()])
    terminal.line()
    move = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    terminal.line("Next: ", Styled(f"{move}thrice run suite.yaml", "bold"))
