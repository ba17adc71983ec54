"""`make demo`: the example suite, on the embedded store."""

import os
import subprocess
import sys
from pathlib import Path

THRICE = Path(sys.executable).with_name("thrice")
ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("THRICE_")}


def example_in(folder: Path) -> Path:
    """Edits to an earlier copy are kept."""
    if not (folder / "suite.yaml").exists():
        subprocess.run([THRICE, "init", folder], env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
    return folder


def main() -> None:
    report = example_in(ROOT / ".demo") / "report.html"
    report.unlink(missing_ok=True)
    run = subprocess.run([THRICE, "run", "suite.yaml", "--html", report.name], cwd=report.parent, env=ENVIRONMENT)
    # The example is meant to be red, which exits with 1. So does a crash, but that leaves no report.
    if run.returncode not in (0, 1) or not report.exists():
        sys.exit("The demo did not complete.")
    print(f"\nReport: {report}")


if __name__ == "__main__":
    main()
