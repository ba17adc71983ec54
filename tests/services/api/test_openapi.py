"""`THRICE_TESTS_FUZZ=200 pytest tests/services/api/test_openapi.py --timeout 0` searches at greater depth."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema_rs

from support.doors import ADMIN, Http, fields_for, furnish, furnished_settings
from support.service_fixtures import serving
from thrice.services.operations.table import operations

DEPTH = os.environ.get("THRICE_TESTS_FUZZ")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


async def test_the_document_is_open_to_all_and_describes_real_answers(embedded_settings, scripted):
    async with serving(embedded_settings | furnished_settings(scripted)) as served:
        ada = await Http.to(served, roles=ADMIN)
        things, document = await furnish(ada), (await ada.holding(None).get("/openapi.json")).body
        for operation in sorted(operations().values(), key=lambda each: each.method):
            described = document["paths"][f"/v1{operation.route}"][operation.method.lower()]
            answer = await ada.call(operation.name, fields_for(operation, things))

            assert described["operationId"] == operation.name
            if content := described["responses"][str(answer.status)]["content"].get("application/json"):
                jsonschema_rs.validate(content["schema"] | {"components": document["components"]}, answer.body)


async def test_schemathesis_finds_no_server_error(tmp_path, nats_server, postgres_url, scripted, caplog):
    settings = {"folder": tmp_path, "nats_url": nats_server.url, "postgres_url": postgres_url}
    async with serving(settings | furnished_settings(scripted)) as served:
        ada = await Http.to(served, roles=ADMIN, ttl=24 * 3600)
        things = await furnish(ada)
        # Real ids take a request past the first lookup, and no wait lets one on an open run end.
        ids = ("run_id", "suite_id", "case_id", "target", "proposal_id", "waiver_id", "call_id")
        lines = ["[parameters]", '"query.wait" = 0', *(f'"path.{name}" = "{things[name]}"' for name in ids)]
        (tmp_path / "schemathesis.toml").write_text("\n".join(lines))
        phases = "coverage,fuzzing" if DEPTH else "fuzzing"
        arguments = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{served.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {ada.token}", "--checks", CHECKS, "--phases", phases),
            *("--max-examples", DEPTH or "3", "--seed", "1", "--generation-database", "none", "--no-shrink"),
            *("--suppress-health-check", "all", "--warnings", "off", "--request-timeout", "60"),
        ]
        done = await asyncio.to_thread(subprocess.run, arguments, cwd=tmp_path, capture_output=True, text=True)

    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) > len(operations())
    assert [each.getMessage() for each in caplog.records if each.name.startswith("thrice") and each.exc_info] == []
