"""Serves the labeling page on this machine alone, to whoever has its address."""

import contextlib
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

_LARGEST = 4096  # px
_MOST_BYTES = 10_000_000  # of a request
_TEXT = {"Content-Type": "text/plain; charset=utf-8"}


class _Sent(msgspec.Struct):
    answers: list[dict[str, str]]
    more: str | bool | None = None


@contextlib.contextmanager
def listening(port: int) -> Iterator[tuple[socket.socket, str]]:
    """The socket, and the page's secret address."""
    with sockets.listening(sockets.LOOPBACK, port) as (server, address):
        yield server, f"{address}/{secrets.token_urlsafe(24)}/"


def serve(server: socket.socket, address: str, page: Page, session: Session) -> None:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page asks for all its pictures at once
    with contextlib.closing(session):
        app = application(urlsplit(address).path, page, session)
        waitress.serve(app, sockets=[server], max_request_body_size=_MOST_BYTES, _quiet=True)


def application(root: str, page: Page, session: Session) -> flask.Flask:
    app = flask.Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def guard() -> None:
        if not hmac.compare_digest(flask.request.path[: len(root)].encode(), root.encode()):
            flask.abort(HTTPStatus.FORBIDDEN, "Open the whole address that the command printed.")

    @app.after_request
    def headers(response: flask.Response) -> flask.Response:
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers.update({"Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"})
        return response

    @app.get(root)
    def index() -> bytes:
        task = page.task(session.state(_address), _address, served=True)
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
