"""The stream in which the evaluation step leaves its notes on one conversation."""

from thrice.events.event import Event, Recorded, holds
from thrice.events.log.streams import Stream
from thrice.events.runs.events import StepRecorded


def step_notes(run_id: str, conversation_id: str) -> Stream[tuple[StepRecorded, ...]]:
    return Stream(f"step.{run_id}.{conversation_id}", tuple, _evolve)


def _evolve(notes: tuple[StepRecorded, ...], recorded: Recorded[Event]) -> tuple[StepRecorded, ...]:
    return (*notes, recorded.data) if holds(recorded, StepRecorded) else notes
