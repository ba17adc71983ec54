"""Keeps the operator's secrets out of errors, even when a provider or a library echoes them."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator
from urllib.parse import quote, unquote

from thrice.events.parsing import whole_characters
from thrice.services.settings import Connection, Model, Settings

HIDDEN = "[hidden]"
_SHOWN_CHARACTERS = 400
_SHORTEST_SECRET = 4
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_USER_INFO = re.compile(r"://([^/\s]*)@")
_QUERY_VALUE = re.compile(r"[?&][^=&]*=([^&]+)")


def excerpt(text: str, settings: Settings) -> str:
    """Someone else's error text, fit to be stored: no secret, one line, and short."""
    endpoints: list[Model | Connection] = [*settings.models.values(), *settings.connections.values()]
    secrets = {secret for endpoint in endpoints for secret in _secrets_of(endpoint) if len(secret) >= _SHORTEST_SECRET}
    spellings = {spelling for secret in secrets for spelling in (secret, unquote(secret), quote(secret, safe=""))}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, HIDDEN)
    line = " ".join(_USER_INFO.sub(f"://{HIDDEN}@", text[: 10 * _SHOWN_CHARACTERS]).split())
    return whole_characters(line if len(line) <= _SHOWN_CHARACTERS else line[:_SHOWN_CHARACTERS] + "…")


def _secrets_of(endpoint: Model | Connection) -> Iterator[str]:
    urls = [url for url in (endpoint.url, endpoint.test_url if isinstance(endpoint, Connection) else None) if url]
    if endpoint.api_key_env:
        yield _value_of(endpoint.api_key_env)
    for template in (*urls, *endpoint.headers.values()):
        yield from map(_value_of, _VARIABLE.findall(template))
    for header in endpoint.headers.values():
        yield from _expanded(header).split()[-1:]
    for url in map(_expanded, urls):
        yield from _QUERY_VALUE.findall(url)
        for user_info in _USER_INFO.findall(url):
            user, _, password = user_info.partition(":")
            yield password or user
            yield b64encode(unquote(f"{user}:{password}").encode()).decode()


def _value_of(name: str) -> str:
    return os.environ.get(name, "").strip()


def _expanded(template: str) -> str:
    return _VARIABLE.sub(lambda found: _value_of(found[1]), template)
