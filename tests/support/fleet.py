"""`thrice serve` processes on one store, which a test may kill, freeze and replace."""

import json
import os
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

import jwt

from servers import free_port
from support.faults import until
from support.thrice_fixtures import THRICE

SECRET = "a secret that is only for these tests"
TOKEN = jwt.encode({"sub": "ada", "tenant": "local", "roles": ["platform_admin"], "exp": time.time() + 86_400}, SECRET)
LEASE_S = 3


class Member:
    def __init__(self, folder, roles, **options):
        self.port = free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / f"serve-{self.port}.log"
        command = [THRICE, "serve", *(f"--role={role}" for role in roles)]
        environment = os.environ | {"THRICE_PORT": str(self.port)}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, **options)

    def request(self, method, path, body=None, headers=()):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json", **dict(headers)}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def post(self, route, **fields):
        status, answer = self.request("POST", f"/v1{route}", json.dumps(fields))
        assert status in (200, 201), answer
        return answer

    def run(self, run_id):
        """None while it cannot be read."""
        status, answer = self.request("GET", f"/v1/evaluations/runs/{run_id}")
        assert status in (200, 503), answer
        return answer if status == 200 else None

    def finished(self, run_id):
        return until(lambda: (run := self.run(run_id)) and run["status"] != "running" and run, patience_s=120)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError, HTTPException):
            return self.request("GET", "/readyz")[0] == 200
        return False

    def kill(self):
        self.process.kill()
        self.process.wait()


class Fleet:
    def __init__(self, folder):
        self.folder, self.members = folder, []

    def configure(self, tables="", **fields):
        fields = {"jwt_secret": SECRET, "lease_s": LEASE_S} | fields
        lines = [f"{name} = {json.dumps(value, default=str)}" for name, value in fields.items()]
        (self.folder / "thrice.toml").write_text("\n".join([*lines, tables]))

    def start(self, *roles, **options):
        """With every role, unless some are named."""
        self.members.append(member := Member(self.folder, roles, **options))
        until(member.is_ready)
        return member

    def drain(self):
        living = [member for member in self.members if member.process.poll() is None]
        for member in living:
            member.process.terminate()
        assert [member.process.wait(60) for member in living] == [0] * len(living)
        for member in self.members:
            assert "Traceback" not in member.log.read_text()

    def kill(self):
        for member in self.members:
            member.kill()
