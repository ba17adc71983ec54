"""`make up`: the service with the example loaded, on private servers, until Ctrl-C."""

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


def is_ready(port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def serve(running: ExitStack) -> int:
    example = example_in(STATE / "example")
    tables = STATE / "postgres"
    if not PostgresServer.can_use(tables):
        # Read models are rebuilt from the log, so a temporary folder loses nothing.
        tables = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="thrice-")))
    nats = running.enter_context(NatsServer(STATE / "nats"))
    postgres = running.enter_context(PostgresServer(tables))
    port = 8400 if is_free(8400) else free_port()
    local = ENVIRONMENT | {"THRICE_NATS_URL": nats.url, "THRICE_POSTGRES_URL": postgres.url, "THRICE_PORT": str(port)}
    service = running.enter_context(subprocess.Popen([THRICE, "serve"], cwd=example, env=local, start_new_session=True))
    running.callback(service.terminate)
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
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), ExitStack() as running:
            sys.exit(serve(running))
    except (CannotStart, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
