"""Time one driver against a fresh mock target and print one line of JSON.

    python measure.py W1 floor.py
    python measure.py W2 peer_pydantic_evals.py --client openai

Wall time, CPU time and peak memory cover the driver and the children it waits
for, not the mock. Peak memory is that of the largest single process.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Workload(NamedTuple):
    cases: int
    attempts: int
    latency_ms: int
    concurrency: int


WORKLOADS = {
    "W0": Workload(1, 1, 0, 1),
    "W1": Workload(1_000, 3, 0, 64),
    "W2": Workload(1_000, 3, 200, 256),
    "W3": Workload(10_000, 3, 0, 64),
}


def stats(port: int) -> dict[str, int]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/stats", timeout=10) as response:
        return dict(json.load(response))


@contextmanager
def mock_target(port: int, latency_ms: int) -> Iterator[str]:
    """Start the mock, yield its base URL once it answers, and stop it."""
    script = Path(__file__).with_name("mock_target.py")
    process = subprocess.Popen([sys.executable, script, f"--port={port}", f"--latency={latency_ms}"])
    try:
        while True:
            if process.poll() is not None:
                sys.exit("the mock target did not start")
            with suppress(OSError):
                stats(port)
                break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.terminate()
        process.wait()


def timed(command: list[str], cap_s: float) -> dict[str, float]:
    """Run the command, killing it and its children after cap_s seconds."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=sys.stderr, start_new_session=True)
    cap = threading.Timer(cap_s, os.killpg, (process.pid, signal.SIGKILL))
    cap.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    except KeyboardInterrupt:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    finally:
        cap.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    return {
        "exit": process.returncode,
        "wall_s": round(time.perf_counter() - started, 2),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_rss_mib": round(usage.ru_maxrss / 1024),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8900)
    parser.add_argument("--cap", type=float, default=230, metavar="SECONDS")
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("driver", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if not args.driver:
        parser.error("name a driver, such as floor.py")
    load = WORKLOADS[args.workload]
    with mock_target(args.port, load.latency_ms) as url:
        flags = [
            f"--url={url}",
            f"--cases={load.cases}",
            f"--attempts={load.attempts}",
            f"--concurrency={load.concurrency}",
        ]
        figures = timed([sys.executable, *args.driver, *flags], args.cap)
        seen = stats(args.port)
    row = {"workload": args.workload, "driver": " ".join(args.driver)}
    print(json.dumps(row | figures | seen))
    return 0 if figures["exit"] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
