"""`thrice run` beside the floor and the peers, each timed as a whole process."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from installation import HERE, peers_python, promptfoo_programs
from measure import WORKLOADS
from sitting import FLOOR, PROMPTFOO, THRICE, Sitting, Timing

from servers import free_port

PYDANTIC_EVALS, INSPECT = "pydantic-evals", "Inspect"
FLOOR_AIMS = {"W1": 2, "W2": 1.25, "W3": 2}
MOST_MIB = 150
NO_ROUTE_OUT = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def beside_pydantic_evals(sitting: Sitting) -> None:
    drivers = {
        FLOOR: [sys.executable, "floor.py"],
        THRICE: [sys.executable, "driver_thrice.py"],
        PYDANTIC_EVALS: [peers_python(), "peer_pydantic_evals.py"],
    }
    for workload in WORKLOADS:
        for _ in range(sitting.rounds):
            for tool, (python, driver) in drivers.items():
                sitting.time(tool, workload, _measure(workload, python, driver))
    ours = sitting.best[THRICE]
    leads = {name: sitting.best[PYDANTIC_EVALS][name].wall_s / ours[name].wall_s for name in WORKLOADS}
    spelt = ", ".join(f"{name} {lead:.2f}×" for name, lead in leads.items())
    sitting.find("Speed against pydantic-evals", spelt, "over 1×", min(leads.values()) > 1)
    for name, aim in FLOOR_AIMS.items():
        ratio = ours[name].wall_s / sitting.best[FLOOR][name].wall_s
        sitting.find(f"Time against the floor on {name}", f"{ratio:.2f}×", f"toward {aim}×", ratio <= aim)
    peak = ours["W3"].peak_mib
    sitting.find("Memory on W3", f"{peak} MiB", f"at most {MOST_MIB} MiB", peak <= MOST_MIB)


def beside_promptfoo(sitting: Sitting) -> None:
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    if not shutil.which("npm"):
        sitting.find("Speed against promptfoo on W1", "skipped: npm is not installed")
    elif subprocess.run(["env", f"PATH={path}", *NO_ROUTE_OUT, "true"], capture_output=True).returncode:
        sitting.find("Speed against promptfoo on W1", "skipped: `unshare --net` or `ip` cannot be used here")
    else:
        prefix = ["env", f"PATH={promptfoo_programs()}{os.pathsep}{path}", *NO_ROUTE_OUT]
        _compare_on_w1(sitting, PROMPTFOO, _measure("W1", sys.executable, "peer_promptfoo.py", *prefix))


def beside_inspect(sitting: Sitting) -> None:
    _compare_on_w1(sitting, INSPECT, _measure("W1", peers_python(), "peer_inspect.py"))


def _compare_on_w1(sitting: Sitting, peer: str, timing: Timing) -> None:
    sitting.time(peer, "W1", timing)
    if "W1" not in sitting.best[THRICE]:
        sitting.time(THRICE, "W1", _measure("W1", sys.executable, "driver_thrice.py"))
    lead = timing.wall_s / sitting.best[THRICE]["W1"].wall_s
    sitting.find(f"Speed against {peer} on W1", f"{lead:.1f}×", "at least 10×", lead >= 10)


def _measure(workload: str, python: Path | str, driver: str, *prefix: str) -> Timing:
    command = [*prefix, python, "measure.py", f"--port={free_port()}", workload, driver]
    done = subprocess.run(command, cwd=HERE, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{driver} failed on {workload}:\n{done.stderr[-4000:]}{done.stdout}")
    figures, load = json.loads(done.stdout), WORKLOADS[workload]
    if figures["answered"] != load.cases * load.attempts:
        sys.exit(f"{driver} made {figures['answered']} calls on {workload}, not {load.cases * load.attempts}.")
    return Timing(figures["wall_s"], figures["peak_rss_mib"])
