"""A service that holds more than a thousand runs open."""

import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.faults import ask_jetstream, assert_whole, suite, until

OPEN_RUNS = 1100
EXTERNAL = {"id": "e", "target": "external:bot@1", "attempts": 1, "cases": [{"id": "c", "rules": [{"equals": "hi"}]}]}


def usual_file_limit():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


@pytest.mark.chaos
@pytest.mark.timeout(400)
def test_open_runs_do_not_block_the_next(store_settings, fleet, paid_target):
    fleet.configure(paid_target.settings, lease_s=15, **store_settings)
    api = fleet.start(preexec_fn=usual_file_limit)
    api.post("/evaluations/suites", **EXTERNAL)
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: api.post("/evaluations/runs", suite_id="e")["run_id"], range(OPEN_RUNS)))
    assert_whole(api.post("/evaluations/runs?wait=60", suite=suite(attempts=10)), 10)
    if url := store_settings.get("nats_url"):
        until(lambda: ask_jetstream(url, "STREAM.INFO.THRICE_EVENTS")["state"]["consumer_count"] <= 3)
    assert "passed to another owner" not in api.log.read_text()

    api.kill()
    api = fleet.start(preexec_fn=usual_file_limit)
    api.post(f"/evaluations/runs/{runs[-1]}/attempts", case_id="c", attempt=1, output="hi")
    api.post(f"/evaluations/runs/{runs[0]}/stop")
    assert [api.finished(run_id)["status"] for run_id in (runs[-1], runs[0])] == ["passed", "stopped"]
    assert_whole(api.post("/evaluations/runs?wait=60", suite=suite(attempts=10)), 10)
    fleet.drain()
