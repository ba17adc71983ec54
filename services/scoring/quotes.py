"""Checks what the reviewer quotes. Its words only ever say where to cut the transcript."""

import re
from collections.abc import Iterable, Iterator

from thrice.events.runs.events import Evidence
from thrice.services.scoring.conduct import Conduct, call_line, span_in
from thrice.services.scoring.findings import shortened

_LONGEST_REASON = 1000
_QUOTATION_MARKS = str.maketrans("", "", "\"'`‘’‚‛“”„‟«»‹›「」『』")
_QUOTED = re.compile(r"\"[^\"]*\"|[“„][^“”]*[“”]|«[^»]*»|「[^」]*」|`[^`]*`|(?<!\w)['‘].*?['’](?!\w)", re.DOTALL)


def bare(text: str) -> str:
    """Without the spaces and quotation marks that models change when they copy."""
    return "".join(text.translate(_QUOTATION_MARKS).split())


def find_quote(quote: str, conduct: Conduct) -> Evidence | None:
    """Looks in the agent's replies, then in its calls, then in the rest: a reply may repeat what the caller said."""
    if found := _find_in((index for index, _ in conduct.replies), quote, conduct):
        return found
    wanted = bare(quote)
    for call in reversed(conduct.all_calls):
        if wanted in bare(call_line(call.name, call.sent)):
            return conduct.quote_call(call)
    return _find_in(range(len(conduct.messages)), quote, conduct)


def find_callers_quote(quote: str, conduct: Conduct) -> Evidence | None:
    spoken = range(conduct.conversation.given, len(conduct.messages))
    return _find_in((index for index in spoken if conduct.messages[index].role == "user"), quote, conduct)


def _find_in(indexes: Iterable[int], quote: str, conduct: Conduct) -> Evidence | None:
    wanted = bare(quote)
    for index in indexes:
        text = conduct.messages[index].content or ""
        if (start := text.find(quote.strip())) >= 0:
            return conduct.quote_exactly(index, (start, start + len(quote.strip())))
        if span := span_in(text, wanted, bare):
            return conduct.quote_exactly(index, span)
    return None


def lines_of(conduct: Conduct) -> Iterator[str]:
    yield from (message.content for message in conduct.messages if message.content)
    yield from (call_line(call.name, call.sent) for call in conduct.all_calls)


def vetted(reason: str, sources: Iterable[str], invented: Iterable[str] = ()) -> str:
    """The reviewer's reason, less any words in quotation marks that no source has. Empty if it repeats an invention."""
    reason = reason.strip()
    if any(gist in _gist(reason) for gist in map(_gist, invented) if gist):
        return ""
    known = [_gist(source) for source in sources] if _QUOTED.search(reason[:_LONGEST_REASON]) else []

    def if_real(quoted: re.Match[str]) -> str:
        words = quoted[0][1:-1]
        # One word in quotation marks is a term, as in: never said "goodbye".
        is_term = len(words.split()) < 2 and words.isascii()
        return quoted[0] if is_term or any(_gist(words) in source for source in known) else "[…]"

    return _QUOTED.sub(if_real, _within_length(reason))


def _within_length(reason: str) -> str:
    """A long reason ends before its first quotation mark: a cut quotation would escape the check."""
    if len(reason) <= _LONGEST_REASON:
        return reason
    return shortened(re.split(r"[\"“„«「`]|(?<!\w)['‘]", reason, maxsplit=1)[0].rstrip() + "…", _LONGEST_REASON)


def _gist(text: str) -> str:
    return bare(text).casefold().strip(".,;:!?…")
