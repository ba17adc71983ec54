"""The service in the middle of a run, when one of its processes or servers fails."""

import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from servers import PostgresServer, nats_cluster
from support.faults import (
    ATTEMPTS,
    CREDIT,
    IN_FLIGHT,
    ask_jetstream,
    assert_books_agree,
    assert_whole,
    replies,
    suite,
    until,
)


class Trial:
    """One run, from the moment that its attempts flow."""

    def __init__(self, fleet, target, api):
        self.fleet, self.target, self.api = fleet, target, api
        api.post("/balance/credits", amount=str(CREDIT))
        target.hold_the_end()
        self.run_id = api.post("/evaluations/runs", suite=suite(), concurrency=IN_FLIGHT)["run_id"]
        target.wait_for(20)
        self.stored = until(lambda: replies(api.run(self.run_id)))

    def assert_nothing_is_lost(self, *, made_again):
        self.target.go_on()
        run = self.api.finished(self.run_id)
        assert_whole(run)
        assert self.stored.items() <= replies(run).items()
        self.fleet.drain()
        assert self.target.requests <= ATTEMPTS + made_again
        assert_books_agree(self.fleet.folder, {self.run_id: ATTEMPTS})


@pytest.fixture
def on_servers(nats_server, postgres_url, fleet, paid_target):
    fleet.configure(paid_target.settings, nats_url=nats_server.url, postgres_url=postgres_url)
    return fleet


def test_the_orchestrator_is_killed(on_servers, paid_target):
    api, owner = on_servers.start("api", "projector"), on_servers.start("orchestrator")
    trial = Trial(on_servers, paid_target, api)
    owner.kill()
    on_servers.start("orchestrator")
    trial.assert_nothing_is_lost(made_again=IN_FLIGHT)


@pytest.mark.chaos
def test_a_whole_service_is_killed_again_and_again(store_settings, fleet, paid_target):
    fleet.configure(paid_target.settings, **store_settings)
    trial = Trial(fleet, paid_target, fleet.start())
    for _ in range(3):
        trial.api.kill()
        paid_target.allowed = paid_target.requests + 8
        trial.api = fleet.start()
        paid_target.wait_for(paid_target.allowed - 2)
    trial.assert_nothing_is_lost(made_again=3 * IN_FLIGHT)


@pytest.mark.chaos
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_projector_is_lost(on_servers, paid_target, blow):
    api, projector = on_servers.start("api", "orchestrator"), on_servers.start("projector")
    trial = Trial(on_servers, paid_target, api)
    projector.process.send_signal(blow)
    paid_target.go_on()
    on_servers.start("projector")
    api.finished(trial.run_id)
    projector.process.send_signal(signal.SIGCONT)
    trial.assert_nothing_is_lost(made_again=0)


def test_nats_is_killed(on_servers, paid_target, nats_server):
    trial = Trial(on_servers, paid_target, on_servers.start())
    nats_server.kill()
    nats_server.start()
    trial.assert_nothing_is_lost(made_again=IN_FLIGHT)


@pytest.mark.chaos
@pytest.mark.parametrize(("blow", "cure"), [("kill", "start"), ("freeze", "thaw")])
def test_nats_is_away_for_longer_than_the_lease(on_servers, paid_target, nats_server, blow, cure):
    trial = Trial(on_servers, paid_target, api := on_servers.start())
    getattr(nats_server, blow)()
    paid_target.go_on()
    until(lambda: "passed to another owner" in api.log.read_text())
    assert not api.is_ready()
    assert trial.stored.items() <= replies(api.run(trial.run_id)).items()
    getattr(nats_server, cure)()
    trial.assert_nothing_is_lost(made_again=IN_FLIGHT)


@pytest.mark.chaos
@pytest.mark.parametrize("emptied", [False, True], ids=["recovered", "emptied"])
def test_postgres_is_killed(nats_server, fleet, paid_target, emptied):
    with tempfile.TemporaryDirectory(prefix="thrice-") as folder, PostgresServer(Path(folder)) as postgres:
        fleet.configure(paid_target.settings, nats_url=nats_server.url, postgres_url=postgres.url)
        trial = Trial(fleet, paid_target, api := fleet.start())
        postgres.kill()
        assert not api.is_ready()
        assert api.run(trial.run_id) is None
        paid_target.go_on()
        paid_target.wait_for(ATTEMPTS)
        postgres.start()
        if emptied:
            api.finished(trial.run_id)
            postgres.sql("DROP SCHEMA thrice CASCADE")
        trial.assert_nothing_is_lost(made_again=0)


@pytest.mark.chaos
@pytest.mark.parametrize("woken", ["during the run", "after the run"])
def test_a_frozen_owner_is_replaced_and_then_wakes(on_servers, paid_target, woken):
    api, owner = on_servers.start("api", "projector"), on_servers.start("orchestrator")
    trial = Trial(on_servers, paid_target, api)
    owner.process.send_signal(signal.SIGSTOP)
    before = paid_target.requests
    paid_target.allowed = before + 2 * IN_FLIGHT
    on_servers.start("orchestrator")
    paid_target.wait_for(before + 2 * IN_FLIGHT)
    if woken == "after the run":
        paid_target.go_on()
        api.finished(trial.run_id)
    owner.process.send_signal(signal.SIGCONT)
    until(lambda: "passed to another owner" in owner.log.read_text())
    trial.assert_nothing_is_lost(made_again=IN_FLIGHT)


@pytest.mark.chaos
def test_the_leader_of_a_cluster_is_killed(postgres_url, fleet, paid_target):
    with ExitStack() as running:
        nodes = running.enter_context(nats_cluster(fleet.folder / "cluster"))
        running.callback(fleet.kill)
        url = ",".join(node.url for node in nodes)
        fleet.configure(paid_target.settings, nats_url=url, nats_replicas=3, postgres_url=postgres_url, lease_s=15)
        trial = Trial(fleet, paid_target, fleet.start())
        nodes[int(ask_jetstream(url, "STREAM.INFO.THRICE_EVENTS")["cluster"]["leader"][1:])].kill()
        trial.assert_nothing_is_lost(made_again=IN_FLIGHT)


def test_sigterm_stores_what_is_in_flight_and_hands_the_run_over(postgres_url, nats_server, fleet, paid_target):
    # A lease longer than the test, so that only a hand-over can move the run.
    fleet.configure(paid_target.settings, nats_url=nats_server.url, postgres_url=postgres_url, lease_s=600)
    trial = Trial(fleet, paid_target, first := fleet.start())
    trial.api = fleet.start()
    first.process.terminate()
    until(lambda: first.process.poll() is not None or not first.is_ready())
    paid_target.go_on()
    assert first.process.wait(30) == 0
    trial.assert_nothing_is_lost(made_again=0)


@pytest.mark.chaos
def test_two_orchestrators_share_twenty_runs(on_servers, paid_target):
    api, first = on_servers.start(), on_servers.start("orchestrator")
    api.post("/balance/credits", amount=str(CREDIT))
    paid_target.allowed = 0
    started = [api.post("/evaluations/runs", suite=suite(f"s{n}", 10), concurrency=1)["run_id"] for n in range(20)]
    paid_target.wait_for(20)
    # Each run has one attempt in flight, so those that are made again are the runs that this process had.
    first.kill()
    paid_target.go_on()
    for run_id in started:
        assert_whole(api.finished(run_id), 10)
    on_servers.drain()
    assert 5 <= paid_target.requests - 200 <= 15
    assert_books_agree(on_servers.folder, dict.fromkeys(started, 10))
