"""The conversations of an earlier run, to be judged again without calling the target."""

from thrice.events.definitions.cases import Case
from thrice.events.definitions.metrics import MetricKind
from thrice.events.definitions.transcripts import calls_in
from thrice.events.log.log import EventLog
from thrice.events.runs.events import AttemptCompleted, attempt_subject, started_subject
from thrice.events.runs.plans import RunStarted
from thrice.events.values import Phrase, phrase
from thrice.services.conversations.dialogue import Dialogue
from thrice.services.conversations.tools import no_answer
from thrice.services.endpoints.asking import CallFailed

_FAULTS_OF_HOLDING = ("calls.", "conversations.")
_JUDGED_AGAIN = ("conversations.reviewer_unavailable", "conversations.no_tool_answer", "conversations.no_sandbox")


class EarlierConversations:
    def __init__(self, log: EventLog, tenant: str, run_id: str) -> None:
        self._log = log
        self._tenant = tenant
        self._run_id = run_id
        self._computed: set[str] | None = None

    async def recall(self, dialogue: Dialogue, case: Case, side: int, case_index: int | None, attempt: int) -> None:
        """Fills `dialogue`. Raises `CallFailed` unless that run holds a complete conversation."""
        subject = None if case_index is None else attempt_subject(self._run_id, side, case_index, attempt)
        stored = await self._log.get(self._tenant, subject, AttemptCompleted) if subject else None
        if stored is None:
            raise CallFailed(phrase("conversations.none_stored", run_id=self._run_id))
        earlier = stored.data
        dialogue.take(case, earlier.messages, earlier.steps, None)
        dialogue.conversation_id, dialogue.ended_by = earlier.conversation_id, earlier.ended_by
        dialogue.outputs, dialogue.execution_url = earlier.outputs, earlier.execution_url
        computed = await self._computed_metrics()
        dialogue.metrics = {name: value for name, value in earlier.metrics.items() if name not in computed}
        dialogue.metric_reasons = {name: why for name, why in earlier.metric_reasons.items() if name not in computed}
        dialogue.prompt_versions = {k: v for k, v in earlier.prompt_versions.items() if k in ("caller", "flow")}
        if earlier.error and (not earlier.messages or _broke_off(earlier.error)):
            raise CallFailed(earlier.error)
        if earlier.conversation_id and earlier.ended_by is None:
            waiting = (
                call for call in calls_in(earlier.messages) if call.message >= dialogue.given and not call.result
            )
            dialogue.unanswered = next((no_answer(call.name, call.arguments) for call in waiting), None)

    async def _computed_metrics(self) -> set[str]:
        """The values that judging gave, as opposed to those that the agent or the evaluation step recorded."""
        if self._computed is None:
            started = await self._log.get(self._tenant, started_subject(self._run_id), RunStarted)
            metrics = started.data.metrics if started else ()
            self._computed = {metric.key for metric in metrics if metric.metric is not MetricKind.CUSTOM}
        return self._computed


def _broke_off(error: Phrase) -> bool:
    return error.code.startswith(_FAULTS_OF_HOLDING) and error.code not in _JUDGED_AGAIN
