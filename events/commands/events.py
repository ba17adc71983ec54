"""Commands that changed nothing."""

from pydantic import Field

from thrice.events.event import Event


class CommandRefused(Event):
    command: str
    code: str
    message: str
    about: dict[str, str] = Field(default_factory=dict)
    """The ids that the command named, such as `run_id`."""


class CommandAlreadyMet(Event):
    """Keeps the idempotency key of a command that found its work done, by the event on `met_by`."""

    met_by: str
