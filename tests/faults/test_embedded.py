"""`thrice run` on the embedded store, when its process, its neighbour or its disk fails."""

import json
import resource
import signal
import subprocess
from contextlib import ExitStack

import pytest

from support.faults import ATTEMPTS, CREDIT, IN_FLIGHT, assert_books_agree, assert_whole, replies, suite
from support.thrice_fixtures import THRICE

RUN = ("run", "suite.json", "--concurrency", str(IN_FLIGHT), "--json")


@pytest.fixture
def start(cli, paid_target):
    """Starts commands in a folder with a suite and a balance, and ends those that a failing test leaves."""
    cli.write("thrice.toml", paid_target.settings)
    cli.write("suite.json", suite())
    with ExitStack() as started:

        def start(*arguments):
            process = started.enter_context(cli.start(*arguments))
            started.callback(process.kill)
            return process

        yield start


def result_of(process, expect=0):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == expect, output + errors
    assert "Traceback" not in errors
    return json.loads(output)


def test_a_killed_run_is_resumed(cli, start, paid_target):
    cli("credit", CREDIT)
    paid_target.hold_the_end()
    running = start(*RUN)
    paid_target.wait_for(40)
    running.kill()
    running.wait()
    stored = replies(cli.json("show", "last"))
    assert 40 - IN_FLIGHT <= len(stored) < ATTEMPTS
    paid_target.go_on()
    run = cli.json("resume", "last")
    assert_whole(run)
    assert stored.items() <= replies(run).items()
    assert paid_target.requests <= ATTEMPTS + IN_FLIGHT
    assert_books_agree(cli.folder, {run["run_id"]: ATTEMPTS})


@pytest.mark.chaos
def test_resuming_a_living_run_waits_and_takes_over_when_its_owner_dies(cli, start, paid_target):
    cli("credit", CREDIT)
    paid_target.allowed = 40
    running = start(*RUN)
    paid_target.wait_for(40 + IN_FLIGHT)
    resuming = start("resume", "last")
    assert resuming.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        resuming.wait(1)
    assert paid_target.requests == 40 + IN_FLIGHT
    running.kill()
    running.wait()
    paid_target.go_on()
    assert resuming.wait(60) == 0
    assert paid_target.requests == ATTEMPTS + IN_FLIGHT
    assert_books_agree(cli.folder, {cli.json("show", "last")["run_id"]: ATTEMPTS})


def test_ctrl_c_keeps_and_bills_the_attempts_in_flight(cli, start, paid_target):
    cli("credit", CREDIT)
    paid_target.allowed = 40
    running = start(*RUN)
    paid_target.wait_for(40 + IN_FLIGHT)
    running.send_signal(signal.SIGINT)
    assert any("Stopping" in line for line in iter(running.stderr.readline, ""))
    paid_target.allowed = 40 + IN_FLIGHT
    run = result_of(running, expect=3)
    assert (run["status"], len(replies(run))) == ("stopped", 40 + IN_FLIGHT)
    assert_books_agree(cli.folder, {run["run_id"]: 40 + IN_FLIGHT})


def test_two_processes_share_a_folder(cli, start, paid_target):
    cli("credit", CREDIT)
    paid_target.allowed = 0
    both = [start(*RUN), start(*RUN)]
    paid_target.wait_for(2 * IN_FLIGHT)
    paid_target.go_on()
    runs = [result_of(process) for process in both]
    for run in runs:
        assert_whole(run)
    assert paid_target.requests == 2 * ATTEMPTS
    assert_books_agree(cli.folder, {run["run_id"]: ATTEMPTS for run in runs})


@pytest.mark.parametrize("processes", [2, pytest.param(8, marks=pytest.mark.chaos)])
def test_processes_create_one_folder_at_once(cli, start, paid_target, processes):
    cli.write("suite.json", suite(attempts=10))
    runs = [result_of(process) for process in [start(*RUN) for _ in range(processes)]]
    for run in runs:
        assert_whole(run, 10)
    assert paid_target.requests == processes * 10
    assert {run["run_id"] for run in cli.json("runs")["items"]} == {run["run_id"] for run in runs}


def assert_resumes_after(failed, cli, paid_target):
    assert failed.returncode == 2, failed.stdout + failed.stderr
    assert "Traceback" not in failed.stderr
    assert "The embedded store" in failed.stdout + failed.stderr
    assert IN_FLIGHT < paid_target.requests < ATTEMPTS
    run = cli.json("resume", "last")
    assert_whole(run)
    assert paid_target.requests <= ATTEMPTS + IN_FLIGHT
    assert_books_agree(cli.folder, {run["run_id"]: ATTEMPTS})


def test_a_run_that_meets_a_file_size_limit_is_resumed(cli, start, paid_target):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    cli("credit", CREDIT)
    paid_target.padding = "." * 20_000
    failed = subprocess.run([THRICE, *RUN], cwd=cli.folder, preexec_fn=limit, capture_output=True, text=True)
    assert_resumes_after(failed, cli, paid_target)


@pytest.fixture
def small_disk(cli):
    (folder := cli.folder / ".thrice").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    yield lambda: subprocess.run(["mount", "-o", "remount,size=200m", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.chaos
def test_a_run_that_fills_the_disk_is_resumed_once_there_is_room(cli, start, paid_target, small_disk):
    cli("credit", CREDIT)
    paid_target.padding = "." * 20_000
    failed = cli(*RUN[:-1], expect=2)
    assert "disk is full" in failed.stderr
    small_disk()
    assert_resumes_after(failed, cli, paid_target)
