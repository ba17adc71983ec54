"""When a failed request is sent again, and when its endpoint counts as down."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from time import perf_counter
from typing import TypeVar

from thrice.events.values import Phrase, phrase
from thrice.services.endpoints.asking import EndpointDown, Meter, Unreached
from thrice.services.endpoints.gate import Gate

T = TypeVar("T")

FIRST_PAUSE_S = 0.5
MOST_DOUBLINGS = 4
LONGEST_RETRY_AFTER_S = 300
PATIENCE_S = 10
"""How long an endpoint may fail everything before its remaining retries are not waited for."""
FREE_THROTTLES = 30
DOWN_AFTER_CASES = 10
DOWN_AFTER_CASES_TIMED_OUT = 5
DOWN_AFTER_CASES_ONCE_UP = 30
HURRY_AFTER_GIVING_UP = 2


class Fault(Enum):
    THROTTLED = auto()
    UNREACHABLE = auto()
    TIMED_OUT = auto()
    BROKEN = auto()


class Setback(Exception):
    """A request failed in a way that may pass."""

    def __init__(self, fault: Fault, reason: Phrase, retry_after_s: float | None = None) -> None:
        super().__init__(reason.code)
        self.fault = fault
        self.reason = reason
        self.retry_after_s = retry_after_s


class StartOver(Exception):
    """A connection may have acted on the failed request, so the attempt needs a new conversation."""


@dataclass(slots=True)
class _Health:
    answers: int = 0
    first_tries_in_flight: int = 0
    given_up: int = 0
    """Calls that ran out of retries since the last answer."""
    failing_cases: set[int] = field(default_factory=set)
    """Those that began after the last answer. Cases that were merely left over from before it prove nothing."""
    timed_out_cases: set[int] = field(default_factory=set)


class Lane:
    """One run's place at the gates, and what it has seen of each endpoint. No other run inherits that."""

    def __init__(self) -> None:
        self.health: defaultdict[Gate, _Health] = defaultdict(_Health)


@dataclass(frozen=True, slots=True)
class Requester:
    """On whose behalf requests are made."""

    tenant: str
    meter: Meter
    lane: Lane = field(default_factory=Lane)
    case_index: int = 0
    cases: int | None = None
    """How many the run has, where that is known."""


class Tries:
    """The retries of one request to a model, or of all that one attempt sends to a connection."""

    def __init__(self, gate: Gate, retries: int, requester: Requester, *, repeatable: bool) -> None:
        self.latency_ms = 0.0
        self._gate = gate
        self._retries = retries
        self._requester = requester
        self._repeatable = repeatable
        self._health = requester.lane.health[gate]
        self._answers_at_start = self._health.answers
        self._faults = self._throttles = self._free_throttles = 0
        self._gate_answers = gate.answers
        self._sent_at = 0.0
        self._silence: tuple[int, float] | None = None
        """The lane's count of answers when this began to fail, and the time."""

    async def send(self, request: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await self._send_once(request)
            except Setback as setback:
                await asyncio.sleep(self._pause_after(setback))
                self._requester.meter.retries += 1
                if not self._repeatable and setback.fault is not Fault.THROTTLED:
                    raise StartOver from None

    async def _send_once(self, request: Callable[[], Awaitable[T]]) -> T:
        gate, health, is_first = self._gate, self._health, self._silence is None
        await gate.enter(self._requester.lane)
        health.first_tries_in_flight += is_first
        self._sent_at = perf_counter()
        try:
            answer = await request()
        except Setback as setback:
            if setback.fault is Fault.THROTTLED:
                gate.throttled()
            raise
        else:
            self.latency_ms = round((perf_counter() - self._sent_at) * 1000, 3)
            self._throttles = self._free_throttles = 0
            gate.answered()
            health.answers += 1
            health.given_up = 0
            health.failing_cases.clear()
            return answer
        finally:
            health.first_tries_in_flight -= is_first
            gate.leave()

    def _pause_after(self, setback: Setback) -> float:
        """Raises when it is time to give up."""
        failures = self._count(setback)
        exhausted = failures > self._retries
        if self._is_down(setback, exhausted):
            raise EndpointDown(setback.reason) from None
        if exhausted:
            self._health.given_up += 1
            raise Unreached(setback.reason) from None
        doublings = min(max(failures - 1, 0), MOST_DOUBLINGS)
        pause = FIRST_PAUSE_S * 2.0**doublings * random.uniform(0.7, 1)
        if (asked := setback.retry_after_s) is not None:
            if asked > LONGEST_RETRY_AFTER_S:
                raise EndpointDown(phrase("calls.long_wait", reason=setback.reason, seconds=round(asked))) from None
            return asked + pause / 10
        # Once calls are given up one after another, what matters is to learn soon whether every case fails.
        hurried = self._health.given_up >= HURRY_AFTER_GIVING_UP and setback.fault is Fault.BROKEN
        return pause / 10 if hurried else pause

    def _count(self, setback: Setback) -> int:
        if setback.fault is not Fault.THROTTLED:
            self._faults += 1
            return self._faults
        # A 429 from an endpoint that is serving others only means "wait your turn", and spends no retry.
        serving = self._gate.active > 0 or self._gate.answers > self._gate_answers
        self._gate_answers = self._gate.answers
        if serving and self._free_throttles < FREE_THROTTLES:
            self._free_throttles += 1
        else:
            self._throttles += 1
        return self._throttles

    def _is_down(self, setback: Setback, exhausted: bool) -> bool:
        health = self._health
        timed_out = setback.fault is Fault.TIMED_OUT
        if timed_out:
            health.timed_out_cases.add(self._requester.case_index)
        if health.answers == self._answers_at_start:
            health.failing_cases.add(self._requester.case_index)
        if self._silence is None or self._silence[0] != health.answers:
            self._silence = (health.answers, self._sent_at)
        asked_to_wait = setback.fault is Fault.THROTTLED or setback.retry_after_s is not None
        if not exhausted and (asked_to_wait or perf_counter() - self._silence[1] < PATIENCE_S):
            return False
        if setback.fault is Fault.UNREACHABLE:
            return True
        # An agent may fail some inputs at once and take its time over the others.
        if health.first_tries_in_flight and setback.fault is Fault.BROKEN:
            return False
        if health.answers:
            return len(health.failing_cases) >= DOWN_AFTER_CASES_ONCE_UP
        # A small run has too few cases to reach the threshold. A lone case may itself be the cause.
        if timed_out and 1 < len(health.timed_out_cases) == self._requester.cases:
            return True
        return len(health.failing_cases) >= (DOWN_AFTER_CASES_TIMED_OUT if timed_out else DOWN_AFTER_CASES)
