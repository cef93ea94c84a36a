"""Serves a predictor over HTTP, in MLflow's scoring protocol."""

import asyncio
import ipaddress
import json
import os
import re
import socket
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiohttp import web

from ensemble_automator import __version__
from ensemble_automator.errors import InputError, listing
from ensemble_automator.serving import protocol
from ensemble_automator.serving.predictor import Predictor

MAX_BYTES = 100 << 20
QUICK_BYTES = 8 << 10  # a request of this size costs less to answer than to hand to a thread
_TYPES = ["application/json", *protocol.FILE_TYPES, "image/*"]


def _json(content: Any, status: int = 200) -> web.Response:
    return web.Response(body=json.dumps(content, allow_nan=False).encode(), status=status, content_type=_TYPES[0])


def _refusal(status: int, message: str) -> web.Response:
    return _json({"error_code": "BAD_REQUEST", "message": message}, status)


def _in_query(query: Mapping[str, str]) -> dict[str, Any]:
    try:
        return {name: json.loads(value.lower()) for name, value in query.items()}
    except ValueError, RecursionError:
        raise InputError("The query may be like ?coverage=0.95&details=true.") from None


def _reply(predictor: Predictor, kind: str, query: Mapping[str, str], body: bytes) -> web.Response:
    try:
        if kind == _TYPES[0]:
            table, params = protocol.from_json(body, predictor)
        elif kind in protocol.FILE_TYPES:
            table, params = protocol.from_file(body, protocol.FILE_TYPES[kind], predictor), None
        elif kind.startswith("image/"):
            table, params = protocol.from_image(body, predictor), None
        else:
            return _refusal(415, f"Content-Type must be one of {listing(_TYPES)}, not {kind!r}.")
        columns, notes = protocol.answer(predictor, table, _in_query(query) if params is None else params)
    except InputError as error:
        return _refusal(400, re.sub(r"Pass --d.*", "Send a plain number, or a date as 2024-12-31.", str(error)))
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return _json({"predictions": rows} | ({"warnings": notes} if notes else {}))


def _is_own_name(host: str) -> bool:
    """A web page can point a name of its own at 127.0.0.1, but not an address or "localhost"."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower() == "localhost" or host.startswith("[") or name.replace(".", "").isdecimal()


def application(predictor: Predictor, is_local: bool) -> web.Application:
    thread = ThreadPoolExecutor(1)  # so that health checks are answered meanwhile

    @web.middleware
    async def refusing(request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> Any:
        if is_local and not _is_own_name(request.headers.get("Host", "localhost")):
            return _refusal(403, "Host must be localhost or an address. To serve other machines, pass --host.")
        try:
            if (request.content_length or 0) > MAX_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_BYTES, request.content_length or 0)
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, f"The body is over the limit of {MAX_BYTES >> 20} MiB. Send it in parts.")
        except web.HTTPClientError as error:
            return _refusal(error.status, f"{error.reason}. POST rows to /invocations.")

    async def invocations(request: web.Request) -> web.Response:
        arguments = predictor, request.content_type, request.query, await request.read()
        if len(arguments[-1]) <= QUICK_BYTES and request.content_type == _TYPES[0] and not predictor.schema.media:
            return _reply(*arguments)
        return await asyncio.get_running_loop().run_in_executor(thread, _reply, *arguments)

    async def health(request: web.Request) -> web.Response:
        return _json({"status": "ok"})

    async def version(request: web.Request) -> web.Response:
        return _json(__version__)

    app = web.Application(client_max_size=MAX_BYTES, middlewares=[refusing])
    app.add_routes([web.post("/invocations", invocations), web.get("/version", version)])
    app.add_routes(web.get(path, health) for path in ("/ping", "/health"))
    return app


def serve(predictor: Predictor, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or `kill`, after which the requests in hand are finished."""
    try:
        family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((str(address[0]), port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        why = os.strerror(code) if (code := getattr(error, "errno", 0) or 0) > 0 else error
        raise InputError(f"Cannot listen on {host}, port {port}: {why}. Choose another --port or --host.") from None
    predictor.warm_up()
    app = application(predictor, ipaddress.ip_address(address[0]).is_loopback)
    link = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/invocations"
    web.run_app(app, sock=listener, access_log=None, print=lambda _: announce(link))
