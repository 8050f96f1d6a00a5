"""Serves the labeling page on this machine alone, to whoever has its address."""

import contextlib
import hashlib
import hmac
import logging
import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import flask
import msgspec
import waitress

from components.core.console import show
from components.core.errors import InputError
from components.data.tables import picks_table
from components.data.tables.label_rounds import Row
from components.report import page as pages
from components.report import pictures
from pipeline.engine import sockets
from pipeline.label.learner import Learner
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


def serve(
    page: Page,
    learner: Learner,
    rows: list[Row],
    count: int,
    tests: Sequence[Row],
    port: int,
    sitting: Sitting,
) -> Session:
    """Until Ctrl-C. Without a `port`, on the last one if that is free."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page asks for all its pictures at once
    with contextlib.ExitStack() as stack:
        try:
            server, host = stack.enter_context(sockets.listening(sockets.LOOPBACK, port or sitting.port))
        except InputError:
            server, host = stack.enter_context(sockets.listening(sockets.LOOPBACK, port))
        sitting.port = server.getsockname()[1]
        sitting.keep(page.table, rows, [count, len(tests)])
        picks_table.write(page.table, rows)
        session = stack.enter_context(contextlib.closing(Session(page, learner, count, tests)))
        # Each start has an address of its own, since whoever takes the port meanwhile hears the old one.
        start = secrets.token_hex()
        token = hashlib.sha256(f"{sitting.key} {start} {sitting.port}".encode()).hexdigest()[:32]
        with contextlib.suppress(KeyboardInterrupt):
            address, app = f"{host}/{token}/", _application(page, session, f"/{token}/", sitting.key, start)
            show(f"Label at {address}\nEvery answer goes into {page.table} at once. Ctrl-C ends this.")
            # Without a screen, a browser for text would take over the terminal.
            if sys.stdout.isatty() and (
                sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
            ):
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            waitress.serve(app, sockets=[server], max_request_body_size=_MOST_BYTES, _quiet=True)
    return session


def _application(page: Page, session: Session, root: str, key: str, start: str) -> flask.Flask:
    """A page that has the `key` works out the `root` from the `start`."""
    app = flask.Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def guard() -> Any:
        if not hmac.compare_digest(flask.request.path[: len(root)].encode(), root.encode()):
            return _ELSEWHERE, HTTPStatus.FORBIDDEN, _TEXT | {"X-Start": start}
        return None

    @app.after_request
    def headers(response: flask.Response) -> flask.Response:
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers.update({"Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"})
        return response

    @app.get(root)
    def index() -> bytes:
        task = page.task(session.state(_address), _address, served=True) | {"secret": key}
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
