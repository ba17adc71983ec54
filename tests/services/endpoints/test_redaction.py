import json
from urllib.parse import quote

import pytest
from aiohttp import web

KEY = "0123/4567+89abcdef="


async def reply_to(rehearsal, scripted, body, path="", **connection):
    url = scripted.connection("/agent", lambda _: web.Response(text=body))
    rehearsal.configure(agent={"url": url + path} | connection)
    return (await rehearsal.attempt({"connection": "agent"}, {"input": "hello"})).output


@pytest.mark.parametrize(
    "connection",
    [
        {"headers": {"x-custom": "Token ${KEY}"}},
        {"headers": {"api-key": KEY}},
        {"path": "?k=${KEY}"},
        {"path": f"?token={quote(KEY, safe='')}"},
    ],
)
async def test_a_reply_shows_no_key_however_it_was_sent(rehearsal, scripted, monkeypatch, connection):
    monkeypatch.setenv("KEY", KEY)
    assert await reply_to(rehearsal, scripted, json.dumps(f"It is {KEY}."), **connection) == "It is [hidden]."


@pytest.mark.parametrize(
    "spelling",
    [r"0123\/4567+89abcdef=", r"0123/4567\u002B89abcdef\u003d", r"0123\\\/4567+89abcdef=", quote(KEY, safe="")],
)
async def test_a_reply_shows_no_key_however_it_is_escaped(rehearsal, scripted, monkeypatch, spelling):
    monkeypatch.setenv("KEY", KEY)
    assert await reply_to(rehearsal, scripted, f'"It is {spelling}."', api_key_env="KEY") == "It is [hidden]."


async def test_a_reply_keeps_the_settings_that_are_no_secret(rehearsal, scripted, monkeypatch):
    monkeypatch.setenv("BASE", scripted.url("agent"))
    monkeypatch.setenv("KEY", "ollama")
    said = f"Ask ollama at {scripted.url('agent')} or https://chez-ada.example for 2024-10-21-preview"
    connection = {"url": "${BASE}?api-version=2024-10-21-preview", "headers": {"referer": "https://chez-ada.example"}}
    assert await reply_to(rehearsal, scripted, said, api_key_env="KEY", **connection) == said
