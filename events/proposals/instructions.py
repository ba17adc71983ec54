"""The part of a target that a fix changes: one step's instructions, or else the prompt."""

from thrice.events.definitions.targets import DRAFT, Target


def instructions_of(target: Target, step: str | None) -> str:
    return target.flow.steps[step].instructions if step and target.flow else target.prompt or ""


def draft_with(target: Target, step: str | None, instructions: str) -> Target:
    """A version never changes, so the result is its family's draft."""
    draft = target.model_copy(update={"ref": target.parsed_ref.at(DRAFT)})
    if not (step and (flow := target.flow)):
        return draft.model_copy(update={"prompt": instructions})
    steps = flow.steps | {step: flow.steps[step].model_copy(update={"instructions": instructions})}
    return draft.model_copy(update={"flow": flow.model_copy(update={"steps": steps})})
