"""Suites: the list, an upload, a suite with its tests, and the forms that edit it."""

import asyncio
import json
from collections.abc import Sequence

from aiohttp import web

from thrice.events.catalog.commands import FromFile, SaveSuite
from thrice.events.definitions.cases import Case
from thrice.events.definitions.suites import Suite
from thrice.events.definitions.transcripts import as_text
from thrice.events.parsing import parse
from thrice.events.refusals import not_found
from thrice.projections.paging import PAGE_SIZE
from thrice.services.files.suites import LoadedSuite, parse_suite
from thrice.services.operations.release import GET_TREND
from thrice.services.operations.suites import GET_SUITE, LIST_SUITES, SAVE_SUITE
from thrice.services.portal import suite_forms
from thrice.services.portal.rendering import url
from thrice.services.portal.uploads import required_upload, upload
from thrice.services.portal.visits import Routes, Visit
from thrice.services.views.catalog import SuiteView
from thrice.services.views.view import Paged

SUITES = "/quality/suites"

routes = Routes()


@routes.get(SUITES)
async def list_suites(visit: Visit) -> web.Response:
    return visit.render("suites.html", suites=await visit.call(LIST_SUITES, visit.filled("cursor")))


@routes.post(SUITES)
async def upload_suite(visit: Visit) -> web.Response:
    name, body = await required_upload(visit, "suite")
    loaded = await asyncio.to_thread(parse_suite, body, name, await upload(visit, "dataset"))
    saved = await visit.call(SAVE_SUITE, SaveSuite.of(loaded.suite, from_file=FromFile(force="force" in visit.form)))
    return _uploaded(visit, saved, loaded)


@routes.post(SUITES + "/{suite_id}/data-set")
async def upload_data_set(visit: Visit) -> web.Response:
    suite, data_set = (await visit.call(GET_SUITE, visit.path)).suite, await required_upload(visit, "dataset")
    if visit.form.get("rows") == "replace":
        suite = suite.model_copy(update={"cases": ()})
    loaded = await asyncio.to_thread(_with_data_set, suite, data_set)
    saved = await visit.call(SAVE_SUITE, suite_forms.saving(loaded.suite, visit.form))
    return _uploaded(visit, saved, loaded)


def _with_data_set(suite: Suite, data_set: tuple[str, bytes]) -> LoadedSuite:
    """As if the suite's file had named it."""
    return parse_suite(json.dumps(suite_forms.as_written(suite)).encode(), "suite.json", data_set)


def _uploaded(visit: Visit, saved: SuiteView, loaded: LoadedSuite) -> web.Response:
    notice = visit.say("suite_pages.uploaded", count=len(saved.cases), revision=saved.revision)
    if loaded.mapping:
        columns = [field if column == field else f"{column} → {field}" for field, column in loaded.mapping.items()]
        notice += " " + visit.say("suite_pages.columns_read", columns=columns)
    if rows := [str(row) for row in loaded.title_rows]:
        notice += " " + visit.say("suite_pages.title_rows", rows=rows)
    return visit.redirect(url(SUITES, saved.suite_id), notice=notice)


@routes.get(SUITES + "/{suite_id}")
async def show_suite(visit: Visit) -> web.Response:
    suite = await visit.call(GET_SUITE, visit.path)
    start, wanted = parse(Paged, visit.filled("cursor")).key or 0, visit.query.get("q", "").strip()
    found = await asyncio.to_thread(_matching, suite.cases, wanted) if wanted else suite.cases
    if visit.query.get("view") == "data":
        found = [case for case in found if case.vars]
    cases = found[start : start + PAGE_SIZE]
    return visit.render(
        "suite.html",
        suite=suite,
        cases=cases,
        start=start,
        found=len(found),
        next_cursor=start + PAGE_SIZE if start + PAGE_SIZE < len(found) else None,
        columns=list(dict.fromkeys(name for case in cases for name in case.vars)),
        first_words=_first_words,
        trend=await visit.call(GET_TREND, visit.path),
    )


def _first_words(case: Case) -> str | None:
    if caller := case.caller:
        line = caller.goal or caller.script[0]
        return line if isinstance(line, str) else line[0]
    recorded = (message.content for each in case.recorded for message in each.messages if message.role == "user")
    return case.input_text or next(recorded, None)


def _matching(cases: Sequence[Case], wanted: str) -> list[Case]:
    def words(case: Case) -> str:
        spoken = (case.caller.goal, *case.caller.script) if case.caller else (_first_words(case),)
        parts = (case.id, case.name, case.expected, *case.tags, *spoken, *case.vars.values())
        return "\n".join(as_text(part) for part in parts if part is not None).casefold()

    return [case for case in cases if wanted.casefold() in words(case)]


@routes.get(SUITES + "/{suite_id}/test")
async def case_form(visit: Visit) -> web.Response:
    suite = await visit.call(GET_SUITE, visit.path)
    return visit.render("suite_test.html", suite=suite, case=_case(visit, suite), forms=suite_forms)


@routes.post(SUITES + "/{suite_id}/test")
async def save_case(visit: Visit) -> web.Response:
    suite = await visit.call(GET_SUITE, visit.path)
    before = _case(visit, suite)
    after = suite_forms.read_case(before, visit.form)
    saved = await visit.call(SAVE_SUITE, suite_forms.with_case(suite, before, after, visit.form))
    place = suite.cases.index(before) if before else len(saved.cases) - 1
    notice = visit.say("suite_pages.test_saved" if before else "suite_pages.test_added", revision=saved.revision)
    address = url(SUITES, suite.suite_id, cursor=place - place % PAGE_SIZE or None)
    return visit.redirect(f"{address}#test-{place}", notice=notice)


@routes.post(SUITES + "/{suite_id}/test/remove")
async def remove_case(visit: Visit) -> web.Response:
    suite = await visit.call(GET_SUITE, visit.path)
    command = suite_forms.with_case(suite, _case(visit, suite), None, visit.form)
    saved = await visit.call(SAVE_SUITE, command)
    notice = visit.say("suite_pages.test_removed", revision=saved.revision)
    return visit.redirect(url(SUITES, suite.suite_id), notice=notice)


def _case(visit: Visit, suite: SuiteView) -> Case | None:
    if (case_id := visit.query.get("case")) is None:
        return None
    for case in suite.cases:
        if case.id == case_id:
            return case
    raise not_found("case", case_id)


@routes.get(SUITES + "/{suite_id}/rules")
async def rules_form(visit: Visit) -> web.Response:
    return visit.render("suite_rules.html", suite=await visit.call(GET_SUITE, visit.path), forms=suite_forms)


@routes.post(SUITES + "/{suite_id}/rules")
async def save_rules(visit: Visit) -> web.Response:
    suite = await visit.call(GET_SUITE, visit.path)
    saved = await visit.call(SAVE_SUITE, suite_forms.with_rules(suite, visit.form))
    notice = visit.say("suite_pages.rules_saved", revision=saved.revision)
    return visit.redirect(url(SUITES, suite.suite_id), notice=notice)
