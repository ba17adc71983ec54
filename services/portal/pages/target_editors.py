"""Saving one step of a draft, or its prompt."""

from aiohttp import web

from thrice.events.definitions.targets import Step
from thrice.events.refusals import Conflict, InvalidRequest, not_found
from thrice.events.values import Json, fingerprint
from thrice.services.operations.targets import GET_TARGET, SAVE_TARGET
from thrice.services.portal.controls import edited_text
from thrice.services.portal.visits import Routes, Visit
from thrice.services.views.catalog import TargetView

TARGETS = "/quality/targets"

routes = Routes()


def seal(part: Step | str | None) -> str:
    """A form carries the seal of the part that it edits, so two people conflict only if they edit the same part."""
    return fingerprint(part.model_dump(mode="json") if isinstance(part, Step) else part)


@routes.post(TARGETS + "/{target}/step")
async def save_step(visit: Visit) -> web.Response:
    target, name = await visit.call(GET_TARGET, visit.path), visit.form.get("step", "")
    if target.flow is None or (step := target.flow.steps.get(name)) is None:
        raise not_found("step", name)
    _check_seal(visit, step)
    steps = target.flow.steps | {name: _edited_step(visit, step, [tool.name for tool in target.tools])}
    return await _save(visit, target, flow=dict(target.flow) | {"steps": steps})


def _edited_step(visit: Visit, step: Step, known_tools: list[str]) -> dict[str, Json]:
    form = visit.form
    branches = {
        to: edited_text(condition, form.get(f"when:{to}", ""))
        for to, condition in step.branches.items()
        if f"remove:{to}" not in form
    }
    if form.get("new_branch"):
        branches[form["new_branch"]] = form.get("new_condition", "").strip()
    elif form.get("new_condition", "").strip():
        raise InvalidRequest(visit.say("targets.choose_a_step"), field="new_branch")
    added = [tool for tool in known_tools if tool not in step.tools]
    return {
        "instructions": edited_text(step.instructions, form.get("instructions", "")),
        "tools": [tool for tool in (*step.tools, *added) if f"tool:{tool}" in form],
        "branches": branches,
        "ends": "ends" in form,
    }


@routes.post(TARGETS + "/{target}/prompt")
async def save_prompt(visit: Visit) -> web.Response:
    target = await visit.call(GET_TARGET, visit.path)
    _check_seal(visit, target.prompt)
    before = target.prompt or ""
    prompt = edited_text(before, visit.form.get("prompt", ""))
    return await _save(visit, target, prompt=target.prompt if prompt == before else prompt or None)


def _check_seal(visit: Visit, part: Step | str | None) -> None:
    if seal(part) != visit.form.get("seal"):
        raise Conflict(visit.say("targets.edited_meanwhile"))


async def _save(visit: Visit, target: TargetView, **changed: Json) -> web.Response:
    saved = await visit.call(SAVE_TARGET, dict(target.target) | changed | {"if_fingerprint": target.fingerprint})
    same = saved.fingerprint == target.fingerprint
    return visit.back(notice=visit.say("targets.nothing_changed") if same else visit.say("targets.draft_saved"))
