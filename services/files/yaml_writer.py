"""Writes YAML that a person can edit, and that reads back the same."""

import re

import yaml

from thrice.events.values import Json
from thrice.services.files.yaml_types import DECIMAL, NOT_ONLY_TEXT

_OTHER_LINE_BREAKS = re.compile("[\r\x85\u2028\u2029]")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    if NOT_ONLY_TEXT.fullmatch(text) or _OTHER_LINE_BREAKS.search(text):
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


def _number(dumper: _Dumper, number: float) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:float", repr(number))


_Dumper.add_representer(str, _text)
_Dumper.add_representer(float, _number)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(DECIMAL + "$"), list("-0123456789"))


def write_yaml(document: Json) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
