"""Each limit is refused with a message that names it, by real processes that have 1 GB of memory."""

import gzip
import json
import resource
import subprocess
import zipfile

import nats
import pytest
import xlsxwriter
from aiohttp import web

from support.fleet import TOKEN
from support.thrice_fixtures import THRICE

MB = 1024 * 1024
RULES = {"target": "model:small", "rules": [{"contains": "a"}]}
HEAD = "target: model:small\nrules: [{contains: a}]\n"


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MB, 1024 * MB))


@pytest.fixture
def run(cli, scripted):
    cli.write("thrice.toml", f'[models.small]\nurl = "{scripted.model_url}"\nown_key = true')

    def run(name, *options, expect=2):
        command = [THRICE, "run", name, *options]
        done = subprocess.run(command, cwd=cli.folder, preexec_fn=cap_memory, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        assert done.returncode == expect, done.stdout + done.stderr
        assert expect != 2 or not scripted.requests
        return " ".join((done.stdout + done.stderr).split())

    return run


def cases(count, text="x"):
    return [{"id": f"c{number}", "input": text} for number in range(count)]


def yaml_cases(count, text="x"):
    return HEAD + "cases:\n" + "".join(f"- {{id: c{number}, input: {text}}}\n" for number in range(count))


def alias_bomb():
    levels = [f"    l{level + 1}: &l{level + 1} [{', '.join([f'*l{level}'] * 10)}]\n" for level in range(12)]
    return HEAD + "cases:\n- input: x\n  vars:\n    l0: &l0 lol\n" + "".join(levels)


def nested(depth):
    return json.dumps(RULES | {"cases": [{"input": "x", "vars": {"deep": "…"}}]}).replace(
        '"\\u2026"', "[" * depth + "]" * depth
    )


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.chaos)


SUITES = {
    "cases.json": (lambda: RULES | {"cases": cases(100_001)}, "100,000"),
    "aliases.yaml": (alias_bomb, "128 MB"),
    "attempts.json": (lambda: RULES | {"cases": cases(1), "attempts": 101}, "or equal to 100"),
    "turns.json": (lambda: RULES | {"cases": [{"caller": {"script": ["x"], "max_turns": 201}}]}, "or equal to 200"),
    "nested.json": (lambda: nested(65), "64 deep"),
}
SLOW_SUITES = {
    "cases.yaml": (lambda: yaml_cases(100_001), "100,000"),
    "bytes.json": (lambda: RULES | {"cases": cases(129, "x" * MB)}, "128 MB"),
    "bytes.yaml": (lambda: yaml_cases(129, "x" * MB), "128 MB"),
    "run.json": (lambda: RULES | {"cases": cases(10_001), "attempts": 100}, "1,000,000"),
    "script.json": (lambda: RULES | {"cases": [{"caller": {"script": ["x"] * 201}}]}, "200 items"),
    "abyss.json": (lambda: nested(1_000_000), "64 deep"),
    "abyss.yaml": (lambda: nested(1_000_000), "64 deep"),
}


@pytest.mark.parametrize("name", [*SUITES, *map(slow, SLOW_SUITES)])
def test_a_suite_past_a_limit(cli, run, name):
    content, limit = (SUITES | SLOW_SUITES)[name]
    cli.write(name, content())
    assert limit in run(name)


@pytest.mark.chaos
@pytest.mark.parametrize(
    ("rows", "text", "limit"), [(100_001, "x", "100,000"), (129, "x" * MB, "128 MB")], ids=["rows", "MB"]
)
def test_a_data_set_past_a_limit(cli, run, rows, text, limit):
    cli.write("rows.csv", "input\n" + f"{text}\n" * rows)
    cli.write("suite.yaml", HEAD + "dataset: rows.csv")
    assert limit in run("suite.yaml")


def test_a_workbook_that_unpacks_past_the_limit(cli, run):
    with xlsxwriter.Workbook(cli.folder / "small.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["input", "x"])
    with (
        zipfile.ZipFile(cli.folder / "small.xlsx") as small,
        zipfile.ZipFile(cli.folder / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
    ):
        for name in small.namelist():
            with bomb.open(name, "w") as member:
                member.write(small.read(name))
                for _ in range(200 if name.endswith("sheet1.xml") else 0):
                    member.write(b" " * MB)
    cli.write("suite.yaml", HEAD + "dataset: bomb.xlsx")
    assert "128 MB" in run("suite.yaml")


async def endless(request):
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request.http)
    await response.write(b'{"choices": [{"message": {"content": "')
    while True:
        await response.write(b"a" * 65_536)


@pytest.mark.parametrize("reply", [slow(lambda _: "a" * (8 * MB + 1)), endless], ids=["long", "endless"])
def test_replies_past_the_limit_could_not_run(cli, run, scripted, reply):
    scripted.model("small", reply)
    cli.write("suite.json", RULES | {"cases": cases(16), "attempts": 1})
    assert "8 MB" in run("suite.json", expect=3)
    assert len(scripted.requests) == 16


@pytest.mark.chaos
def test_a_transcript_that_grows_past_the_limit_could_not_run(cli, run, scripted):
    scripted.model("small", lambda _: "a" * 3 * MB)
    cli.write("suite.json", RULES | {"cases": [{"caller": {"script": ["x"] * 10}}], "attempts": 1})
    assert "8 MB" in run("suite.json", expect=3)
    assert len(scripted.requests) == 3


def assert_too_large(answer, limit):
    status, body = answer
    assert (status, body["error"]["code"]) == (413, "too_large")
    assert limit in body["error"]["message"]


def test_requests_past_a_limit(fleet):
    fleet.configure()
    api, packed = fleet.start(preexec_fn=cap_memory), {"Content-Encoding": "gzip"}
    assert_too_large(api.request("POST", "/v1/targets", b" " * (16 * MB + 1)), "16 MB")
    assert_too_large(api.request("POST", "/v1/targets", (b" " * MB for _ in range(17))), "16 MB")
    assert_too_large(api.request("POST", "/v1/targets", gzip.compress(b" " * 64 * MB, 1), packed), "16 MB")
    assert_too_large(api.request("POST", "/v1/evaluations/suites", (b" " * MB for _ in range(129))), "128 MB")
    assert_too_large(api.request("POST", "/v1/evaluations/suites", nested(1_000_000)), "64 deep")
    status, body = api.request(
        "POST", "/v1/evaluations/suites", json.dumps(RULES | {"id": "s", "cases": cases(100_001)})
    )
    assert status in (400, 413)
    assert "100,000" in body["error"]["message"]
    fleet.drain()


@pytest.mark.chaos
async def test_a_command_past_the_servers_max_payload(nats_server, postgres_url, fleet):
    fleet.configure(nats_url=nats_server.url, postgres_url=postgres_url)
    fleet.start(preexec_fn=cap_memory)
    async with await nats.connect(nats_server.url) as nc:
        answers = await nc.subscribe(nc.new_inbox())
        headers = {"Authorization": f"Bearer {TOKEN}", "Thrice-Reply-To": answers.subject}

        async def save(size):
            body = json.dumps({"id": "s", "rules": [{"contains": "a"}], "cases": [{"output": "a" * size}]}).encode()
            await nc.jetstream().publish("thrice.commands.local.SaveSuite", body, headers=headers)
            return json.loads((await answers.next_msg(30)).data)

        with pytest.raises(nats.errors.MaxPayloadError):
            await save(nc.max_payload)
        assert (await save(nc.max_payload - 1000))["result"]["evaluation_id"] == "s"
    fleet.drain()
