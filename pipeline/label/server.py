"""Serves the labeling page on this machine alone, to whoever has its address."""

import contextlib
import dataclasses
import hashlib
import hmac
import logging
import secrets
import socket
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import flask
import msgspec
import waitress

from components.core.errors import InputError
from components.report import page as pages
from components.report import pictures
from pipeline.engine import sockets
from pipeline.label.page import SMALL, TEMPLATE, Page
from pipeline.label.session import Session
from pipeline.label.sitting import Sitting

_LARGEST = 4096  # px
_MOST_BYTES = 10_000_000  # of a request
_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_ELSEWHERE = "The page has a new address each time that the command starts. Open the one that it printed."


class _Sent(msgspec.Struct):
    answers: list[dict[str, str]]
    more: str | bool | None = None


@dataclasses.dataclass(frozen=True)
class Door:
    """Each start has an address of its own, since whoever takes the port meanwhile hears the old one."""

    server: socket.socket
    key: str
    start: str = dataclasses.field(default_factory=secrets.token_hex)

    @property
    def address(self) -> str:
        host, port = self.server.getsockname()
        token = hashlib.sha256(f"{self.key} {self.start} {port}".encode()).hexdigest()[:32]
        return f"http://{host}:{port}/{token}/"


@contextlib.contextmanager
def listening(port: int, sitting: Sitting) -> Iterator[Door]:
    """Without a `port`, on the last one if that is free."""
    with contextlib.ExitStack() as stack:
        try:
            server, _ = stack.enter_context(sockets.listening(sockets.LOOPBACK, port or sitting.port))
        except InputError:
            server, _ = stack.enter_context(sockets.listening(sockets.LOOPBACK, port))
        sitting.port = server.getsockname()[1]
        yield Door(server, sitting.key)


def serve(door: Door, page: Page, session: Session) -> None:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page asks for all its pictures at once
    with contextlib.closing(session):
        app = application(door, page, session)
        waitress.serve(app, sockets=[door.server], max_request_body_size=_MOST_BYTES, _quiet=True)


def application(door: Door, page: Page, session: Session) -> flask.Flask:
    root = urlsplit(door.address).path
    app = flask.Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def guard() -> Any:
        if not hmac.compare_digest(flask.request.path[: len(root)].encode(), root.encode()):
            return _ELSEWHERE, HTTPStatus.FORBIDDEN, _TEXT | {"X-Start": door.start}
        return None

    @app.after_request
    def headers(response: flask.Response) -> flask.Response:
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers.update({"Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"})
        return response

    @app.get(root)
    def index() -> bytes:
        task = page.task(session.state(_address), _address, served=True) | {"secret": door.key}
        return pages.render(TEMPLATE, task=task).encode(errors="replace")

    @app.get(root + "<any(source, target):domain>/<int:row>", defaults={"side": _LARGEST})
    @app.get(root + "<any(source, target):domain>/<int:row>/small", defaults={"side": SMALL})
    def picture(domain: str, row: int, side: int) -> Any:
        if row >= len(page.album.paths[domain]):
            flask.abort(HTTPStatus.NOT_FOUND)
        kind, content = pictures.encoded(page.album.pixels(domain, row, side), side)
        return content, {"Content-Type": kind, "Cache-Control": "private, max-age=86400"}

    @app.post(root + "state")
    def state() -> Any:
        try:
            sent = msgspec.convert(flask.request.get_json(force=True), _Sent)
            refused = session.answer(sent.answers, str(sent.more or ""))
            return session.state(_address) | {"refused": refused}
        except InputError as error:
            return str(error).encode(errors="replace"), HTTPStatus.CONFLICT, _TEXT
        except (msgspec.ValidationError, KeyError):
            flask.abort(HTTPStatus.BAD_REQUEST)
        except OSError as error:  # such as a table that a spreadsheet has locked
            return ascii(error), HTTPStatus.SERVICE_UNAVAILABLE, _TEXT

    return app


def _address(domain: str, row: int, side: int | None) -> str:
    return f"{domain}/{row}{'/small' * bool(side)}"
