import pytest

from support.thrice_fixtures import thrice_at_work
from thrice.events.catalog.changes import changes_between
from thrice.events.definitions.suites import Suite
from thrice.events.refusals import Conflict, NotFound
from thrice.services.operations.suites import GET_SUITE, LIST_SUITES, SAVE_SUITE
from thrice.services.operations.targets import GET_TARGET, LIST_TARGETS, SAVE_TARGET


def suite(prompt="one", ref="agent:a", **fields):
    target = {"ref": ref, "connection": "a", "prompt": prompt}
    return {"id": "s", "targets": [target], "cases": [{"id": "c", "input": "x", "rules": [{"contains": "x"}]}]} | fields


@pytest.fixture
def at_work(store_settings):
    return thrice_at_work(store_settings, functions={"a": str})


async def test_a_change_makes_a_revision_and_what_was_read_can_be_saved_again(at_work):
    async with at_work as user:
        revisions = [(await user.call(SAVE_SUITE, each)).revision for each in (suite(), suite(), suite("two"))]
        read = await user.call(GET_SUITE, {"suite_id": "s"})
        assert (await user.call(SAVE_SUITE, read.model_dump(mode="json"))).revision == 2
        assert [each.evaluation_id for each in (await user.call(LIST_SUITES, {})).items] == ["s"]
        with pytest.raises(Conflict, match="revision 2"):
            await user.call(SAVE_SUITE, suite("three", if_revision=1))
        with pytest.raises(NotFound):
            await user.acting_as(tenant="other").call(GET_SUITE, {"suite_id": "s"})
    assert revisions == [1, 1, 2]
    assert (read.target, read.targets[0].prompt) == ("agent:a@draft", "two")


async def test_a_suite_with_neither_id_nor_name_replaces_no_other(embedded_settings):
    async with thrice_at_work(embedded_settings, functions={"a": str}) as user:
        saved = [await user.call(SAVE_SUITE, suite(id=None), key=key) for key in ("one", "two", "one")]
        named = await user.call(SAVE_SUITE, suite(id=None, name="Table booking"))
    assert saved[0].evaluation_id == saved[2].evaluation_id != saved[1].evaluation_id
    assert named.evaluation_id == "table-booking"


async def test_a_version_never_changes_and_its_suite_is_refused_whole(at_work):
    async with at_work as user:
        await user.call(SAVE_TARGET, suite(ref="agent:a@1")["targets"][0])
        clash = suite("two", ref="agent:a@1")
        clash["targets"].insert(0, {"ref": "agent:b", "connection": "a"})
        with pytest.raises(Conflict, match="never changes"):
            await user.call(SAVE_SUITE, clash)
        assert (await user.call(LIST_SUITES, {})).items == []
        assert [(each.ref, each.prompt) for each in (await user.call(LIST_TARGETS, {})).items] == [("agent:a@1", "one")]


async def test_a_file_overwrites_edits_made_elsewhere_only_once_seen_or_by_force(embedded_settings):
    async with thrice_at_work(embedded_settings, functions={"a": str}) as user:
        await user.call(SAVE_SUITE, suite(from_file={}))
        edited = await user.call(SAVE_TARGET, suite("edited")["targets"][0])
        with pytest.raises(Conflict, match="edited elsewhere"):
            await user.call(SAVE_SUITE, suite(from_file={}))
        assert (await user.call(GET_TARGET, {"target": "agent:a"})).prompt == "edited"
        await user.call(SAVE_SUITE, suite("mine", from_file={"seen": [edited.fingerprint]}))

        await user.call(SAVE_SUITE, suite("mine", name="Renamed"))
        with pytest.raises(Conflict, match="edited elsewhere"):
            await user.call(SAVE_SUITE, suite("mine", from_file={}))
        assert (await user.call(SAVE_SUITE, suite("mine", from_file={"force": True}))).name is None


def test_a_revision_names_the_rules_and_cases_that_it_changed():
    def version(text, extra, attempts):
        cases = [{"id": "a", "rules": [{"id": "own", "contains": text}]}, {"id": extra}, {"id": "same"}]
        return Suite(attempts=attempts, rules=[{"id": extra, "contains": "x"}], cases=cases)

    changes = changes_between(version("1", "old", 3), version("2", "new", 5))
    assert dict(changes.cases) == {"added": ("new",), "changed": ("a",), "removed": ("old",)}
    assert dict(changes.rules) == {"added": ("new",), "changed": ("a/own",), "removed": ("old",)}
    assert changes.fields == ("attempts",)
