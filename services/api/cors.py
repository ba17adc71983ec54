"""Lets pages from `cors_origins` call the API. They bring a token, so cookies are never allowed."""

from collections.abc import Collection

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from thrice.services.api.paths import PREFIX

_PREFLIGHT = {
    hdrs.ACCESS_CONTROL_ALLOW_METHODS: "GET, POST",
    hdrs.ACCESS_CONTROL_ALLOW_HEADERS: "Accept-Language, Authorization, Content-Encoding, Content-Type, "
    "Idempotency-Key, Last-Event-ID",
    hdrs.ACCESS_CONTROL_MAX_AGE: "600",
}


def allow_origins(web_app: web.Application, origins: Collection[str]) -> None:
    listed = {origin.rstrip("/").lower() for origin in origins}

    def is_shared(request: web.Request) -> bool:
        return request.path.startswith(f"{PREFIX}/") or request.path == "/openapi.json"

    def is_allowed(request: web.Request) -> bool:
        origin = request.headers.get(hdrs.ORIGIN)
        return origin is not None and is_shared(request) and not listed.isdisjoint({origin.lower(), "*"})

    @web.middleware
    async def answer_preflight(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method == hdrs.METH_OPTIONS and is_allowed(request):
            return web.Response(status=204, headers=_PREFLIGHT)
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        if is_shared(request):
            response.headers.add(hdrs.VARY, "Origin")
        if is_allowed(request):
            response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = "*" if "*" in listed else request.headers[hdrs.ORIGIN]
            response.headers[hdrs.ACCESS_CONTROL_EXPOSE_HEADERS] = "Content-Disposition, Retry-After"

    web_app.middlewares.append(answer_preflight)
    web_app.on_response_prepare.append(add_headers)
