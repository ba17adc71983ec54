"""`make up`: the service with the example loaded, on private servers, until Ctrl-C."""

import fcntl
import getpass
import http.client
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from demo import ENVIRONMENT, ROOT, THRICE, example_in

from servers import START_S, CannotStart, NatsServer, PostgresServer, free_port, is_free

STATE = ROOT / ".up"
DRAIN_S = 30
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def is_ready(port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def lock_state(running: ExitStack) -> int:
    """Two NATS servers on one folder would damage the log."""
    STATE.mkdir(exist_ok=True)
    lock = running.enter_context((STATE / "lock").open("wb"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise CannotStart(
            f"Another `make up`, or the service that it started, is using {STATE}. Stop it first."
        ) from None
    return lock.fileno()


def drain(service: subprocess.Popen[bytes]) -> None:
    """It needs its servers until it has stored the attempts in flight."""
    service.terminate()
    try:
        service.wait(DRAIN_S)
    except subprocess.TimeoutExpired:
        service.kill()
        service.wait()


def interrupt_once(*_: object) -> None:
    """A second Ctrl-C would cut the stopping short, and leave a server running."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def serve(running: ExitStack) -> int:
    lock = lock_state(running)
    example = example_in(STATE / "example")
    tables = STATE / "postgres"
    if not PostgresServer.can_use(tables):
        # Read models are rebuilt from the log, so a temporary folder loses nothing.
        tables = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="thrice-")))
    nats = running.enter_context(NatsServer(STATE / "nats"))
    postgres = running.enter_context(PostgresServer(tables))
    port = 8400 if is_free(8400) else free_port()
    local = ENVIRONMENT | {"THRICE_NATS_URL": nats.url, "THRICE_POSTGRES_URL": postgres.url, "THRICE_PORT": str(port)}
    service = subprocess.Popen([THRICE, "serve"], cwd=example, env=local, start_new_session=True, pass_fds=[lock])
    running.callback(drain, service)
    deadline = time.monotonic() + START_S
    while not is_ready(port):
        if service.poll() is not None or time.monotonic() > deadline:
            raise CannotStart("The service did not become ready.")
        time.sleep(0.1)
    identity = ["--tenant", "local", "--sub", getpass.getuser(), "--role", "tenant_admin"]
    token = subprocess.check_output([THRICE, "token", *identity], cwd=example, env=local, text=True).strip()
    remote = {"THRICE_SERVER": f"http://127.0.0.1:{port}", "THRICE_TOKEN": token}
    # A refusal, as for a suite that was edited in the portal, explains itself and is no reason to stop.
    subprocess.run([THRICE, "push", "suite.yaml"], cwd=example, env=ENVIRONMENT | remote)
    print(f"\nThrice    {remote['THRICE_SERVER']}\nNATS      {nats.url}\nPostgres  {postgres.url}\n")
    print(*(f"export {name}={value}" for name, value in remote.items()), sep="\n")
    print(f"{THRICE} run {example / 'suite.yaml'}\n\nCtrl-C stops everything.", flush=True)
    return service.wait()


def main() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, interrupt_once)
    try:
        with suppress(KeyboardInterrupt), ExitStack() as running:
            sys.exit(serve(running))
    except (CannotStart, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
