"""Serves the labeling page on this machine alone, to whoever has its address."""

import hmac
import json
import re
import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from components.core.errors import InputError
from components.report import page as pages
from components.report import pictures
from pipeline.label.page import SMALL, TEMPLATE, Page
from pipeline.label.session import Session

_HOST = "127.0.0.1"
_LARGEST = 4096  # px
_MOST_BYTES = 10_000_000  # of a request


class Server(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            raise InputError(f"--port={port} cannot be used: {error.strerror}.") from None
        self.token = secrets.token_urlsafe(24)
        self.address = f"http://{_HOST}:{self.server_port}/{self.token}/"

    def serve(self, page: Page, session: Session) -> None:
        self.page, self.session = page, session
        try:
            self.serve_forever()
        finally:
            session.close()


def _address(domain: str, row: int, side: int | None) -> str:
    return f"{domain}/{row}{'/small' * bool(side)}"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        if (route := self._route()) is None:
            return
        page, picture = self.server.page, re.fullmatch(r"(source|target)/([0-9]{1,12})(/small)?", route)
        if not route:
            task = page.task(self.server.session.state(_address), _address, served=True)
            self._send("text/html; charset=utf-8", pages.render(TEMPLATE, task=task).encode(errors="replace"))
        elif picture and int(picture[2]) < len(page.album.paths[picture[1]]):
            side = SMALL if picture[3] else _LARGEST
            self._send(
                *pictures.encoded(page.album.pixels(picture[1], int(picture[2]), side), side), cached=True
            )
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if (route := self._route()) is None:
            return
        try:
            if route != "state" or not 0 <= (length := int(self.headers["Content-Length"])) <= _MOST_BYTES:
                raise ValueError
            sent = json.loads(self.rfile.read(length))
            answers = [{name: str(cell) for name, cell in dict(each).items()} for each in sent["answers"]]
            refused = self.server.session.answer(answers, sent.get("more"))
            state = self.server.session.state(_address) | {"refused": refused}
            self._send("application/json", json.dumps(state).encode())
        except InputError as error:
            self._send("text/plain; charset=utf-8", str(error).encode(errors="replace"), HTTPStatus.CONFLICT)
        except (ValueError, TypeError, KeyError):
            self.send_error(HTTPStatus.BAD_REQUEST)
        except OSError as error:  # such as a table that a spreadsheet has locked
            self._send("text/plain; charset=utf-8", ascii(error).encode(), HTTPStatus.SERVICE_UNAVAILABLE)

    def log_message(self, format: str, *args: Any) -> None:
        """Every line would hold the token."""

    def _route(self) -> str | None:
        token, slash, route = self.path[1:].partition("/")
        if slash and hmac.compare_digest(token.encode(), self.server.token.encode()):
            return route
        self.send_error(HTTPStatus.FORBIDDEN, explain="Open the whole address that the command printed")
        return None

    def _send(self, kind: str, body: bytes, status: HTTPStatus = HTTPStatus.OK, cached: bool = False) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "private, max-age=86400" if cached else "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
