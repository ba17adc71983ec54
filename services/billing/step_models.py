"""The models that the workflow behind a connection calls through the evaluation step, which only earlier runs show."""

from collections.abc import Sequence

from thrice.events.results.cases import Verdict
from thrice.events.runs.plans import RunStarted
from thrice.projections.run import RunRow
from thrice.projections.step_models import step_models
from thrice.projections.store.store import Reader


async def called_by_the_step(
    reader: Reader, run: RunStarted, connection: str, earlier: Sequence[RunRow]
) -> dict[str, bool]:
    """Each model, and whether it is expected again: not once a run of all these cases has done without it."""
    alike = [each for each in earlier if any(side.connection == connection for side in each.plan.sides)]
    if not alike:
        return {}
    shown = await step_models(reader, alike[0].tenant, [each.plan.run_id for each in alike])
    models: dict[str, bool] = {}
    expected = True
    for each in alike:
        models = dict.fromkeys(shown[each.plan.run_id], expected) | models
        expected = expected and not _tried_every_case(each, run)
    return models


def _tried_every_case(then: RunRow, run: RunStarted) -> bool:
    is_whole = then.tally.attempts == then.plan.planned_attempts and not then.tally.verdicts[Verdict.COULD_NOT_RUN]
    return is_whole and (then.plan.full or then.plan.outline_body == run.outline_body)
