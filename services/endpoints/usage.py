"""Token counts, from the shapes in which providers and agents report them."""

from thrice.events.ledger.costs import Role, Usage
from thrice.events.values import Json

_MOST_TOKENS = 10**12


def read_usage(reported: Json, role: Role, model: str) -> Usage:
    sent = _count(reported, "prompt_tokens", "input_tokens")
    received = _count(reported, "completion_tokens", "output_tokens")
    total = _count(reported, "total_tokens")
    if sent is None or (received is None and total is None):
        return Usage(role=role, model=model, unreported=1)
    details = reported.get("prompt_tokens_details") or reported.get("input_tokens_details") or reported
    cached = _count(details, "cached_tokens", "prompt_cache_hit_tokens") or 0
    return Usage(
        role=role,
        model=model,
        input_tokens=sent,
        cached_tokens=min(cached, sent),
        # Some providers bill reasoning, but count it only in the total.
        output_tokens=max(received or 0, (total or 0) - sent),
    )


def _count(counts: Json, *names: str) -> int | None:
    if isinstance(counts, dict):
        for name in names:
            if isinstance(count := counts.get(name), int | float) and 0 <= count <= _MOST_TOKENS:
                return int(count)
    return None
