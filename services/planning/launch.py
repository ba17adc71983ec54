"""Turns a plan into a run that an orchestrator will take."""

from typing import cast

from thrice.events.event import Recorded
from thrice.events.log.jobs import Job
from thrice.events.log.log import Taken
from thrice.events.runs.plans import RunStarted
from thrice.services.operations.operation import Request
from thrice.services.planning.plan import Plan


async def launch(request: Request, plan: Plan) -> Recorded[RunStarted]:
    """Launching the same run id again gives the first."""
    app, tenant, run = request.app, request.tenant, plan.run
    for name, body in plan.bodies.items():
        if name == run.suite_body:
            await app.bodies.put(tenant, body, plan.suite)
        elif name == run.outline_body:
            await app.bodies.put(tenant, body, plan.outlines)
        else:
            await app.log.put_body(tenant, body)
    job = Job(tenant, "run", run.run_id)
    async with app.jobs.starting(job):
        try:
            return await app.log.append(tenant, job.started_subject, run, request.stamp)
        except Taken as repeat:
            return cast(Recorded[RunStarted], repeat.existing)
