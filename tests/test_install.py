"""The wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLACES = {"thrice": "thrice", **{layer: f"thrice/{layer}" for layer in ("events", "projections", "services")}}


def test_the_wheel_holds_every_file_and_runs_the_example(tmp_path):
    source, site, sources = tmp_path / "source", tmp_path / "site", set()
    for folder, place in PLACES.items():
        copy = shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        sources |= {f"{place}/{path.relative_to(copy)}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, stdout=subprocess.DEVNULL)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources
        wheel.extractall(site)

    def thrice(*arguments):
        program = f"import thrice.services.cli.main as m; assert m.__file__.startswith({str(site)!r}); m.main()"
        command, environment = [sys.executable, "-c", program, *arguments], os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    thrice("init", "demo")
    assert "2 critical tests failed" in thrice("run", "demo/suite.yaml", "--html", "report.html")
    assert "Done, your table for 12 is booked" in (tmp_path / "report.html").read_text()
