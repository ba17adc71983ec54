"""`{{ name }}` in prompts and rules. Values are filled in once, so data is never read as a template."""

import re
from collections.abc import Callable, Mapping

from thrice.events.definitions.transcripts import as_text
from thrice.events.values import Json

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d][\w-]*)\s*\}\}")


def names_in(template: str) -> set[str]:
    return set(_PLACEHOLDER.findall(template))


def fill(template: str, values: Mapping[str, Json], escape: Callable[[str], str] = str) -> str:
    """A placeholder with no value stays as typed."""

    def value_of(found: re.Match[str]) -> str:
        value = values.get(found[1])
        return found[0] if value is None else escape(as_text(value))

    return _PLACEHOLDER.sub(value_of, template) if "{{" in template else template
