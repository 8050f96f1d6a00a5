"""Serves an exported model over HTTP, without TensorFlow.

  python -m pipeline.serve --model=runs/field/export
  curl --data-binary @one.jpg http://127.0.0.1:8000/predict
  curl -F image=@one.jpg -F image=@two.jpg http://127.0.0.1:8000/predict

The answers are those of `predict`, as JSON. GET /health and /model tell that it runs, and what it serves.
"""

import contextlib
import hashlib
import json
import logging
import sys
from http import HTTPStatus
from typing import Any, cast

import flask
import waitress
from werkzeug.exceptions import HTTPException
from werkzeug.formparser import parse_form_data

from components.core.console import say
from components.core.errors import InputError
from components.core.options import option
from components.data.decoding.errors import UnreadableImage
from pipeline.engine import entry, flags, sockets
from pipeline.engine.shipped import Answer, AnswerOptions, Files, Shipped, read_export

_MOST_FILES = 1000  # in a form


class ServeOptions(AnswerOptions):
    """The model, its answers, and where they are served."""

    host: str = option(
        sockets.LOOPBACK, "The address to listen on. There is no login, so any other needs a proxy in front."
    )
    port: int = option(8000, "The port; 0 takes a free one.", low=0, high=65535)
    max_upload_megabytes: float = option(100.0, "A larger request is refused.", low=0.001)


SECTIONS: flags.Sections = {"serve": [ServeOptions]}


@entry.command
def main(argv: list[str] | None = None) -> None:
    options = ServeOptions.from_flags(flags.parse(argv, SECTIONS, __doc__))
    if not options.model:
        raise InputError("Give a model, as in --model=runs/field/export.")
    model = Shipped(files := read_export(options.model), options.threads)
    app, most = application(model, files, options), int(options.max_upload_megabytes * 1e6)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # requests are meant to wait their turn
    with sockets.listening(options.host, options.port) as (server, address):
        say(f"Serving {files.path} at {address}/predict. Ctrl-C ends it.")
        with contextlib.suppress(KeyboardInterrupt):
            # One thread more, so that /health answers while each core has a long request.
            waitress.serve(
                app, sockets=[server], threads=model.threads + 1, max_request_body_size=most, _quiet=True
            )


def application(model: Shipped, files: Files, options: AnswerOptions) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    card = {"file": files.path.name, "sha256": hashlib.sha256(files.model).hexdigest()}
    card |= {key: json.loads(model.classifier.metadata[key]) for key in ("classes", "preprocessing")}

    def answer(content: bytes) -> Answer:
        try:
            pixels, notes = model.pixels(content)
        except UnreadableImage as error:
            return {"error": error.reason}
        (probabilities,), (label,) = model.classifier.decide(pixels[None])
        return model.answer(probabilities, label, options) | ({"warning": "; ".join(notes)} if notes else {})

    @app.post("/predict")
    def predict() -> Any:
        request = flask.request
        if several := request.mimetype == "multipart/form-data":
            files = parse_form_data(request.environ, cls=list, max_form_parts=_MOST_FILES)[2]  # type: ignore[arg-type]
            found = [
                {"path": file.filename, **answer(file.read())} for _, file in cast(list, files)
            ]  # in order
        else:
            found = [answer(request.get_data())]
        if not found:
            flask.abort(HTTPStatus.BAD_REQUEST, "The form holds no file.")
        failed = any("error" in each for each in found)
        return found if several else found[0], HTTPStatus.UNPROCESSABLE_ENTITY if failed else HTTPStatus.OK

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Any:
        return {"error": error.description}, error.code

    app.add_url_rule("/health", "health", lambda: {"status": "ok"})
    app.add_url_rule("/model", "model", lambda: card)
    return app


if __name__ == "__main__":
    sys.exit(main())
