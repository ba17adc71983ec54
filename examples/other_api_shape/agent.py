"""An agent that knows nothing of Thrice: `python agent.py PORT`."""

import sys
import uuid

from aiohttp import web

ANSWERS = {"en": ("We open at noon.", "As I said, at noon."), "fr": ("Nous ouvrons à midi.", "Toujours à midi.")}


async def ask(request):
    asked = await request.json()
    first, again = ANSWERS[asked["lang"]]
    answer = again if asked.get("thread") else first
    return web.json_response({"data": {"answer": answer, "thread": asked.get("thread") or uuid.uuid4().hex}})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/ask", ask)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
