"""The HTTP server of the page. It listens on loopback, and accepts changes only from its own page."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution
from importlib.resources import files
from typing import Any, override

import flask
from flask.typing import ResponseReturnValue
from pydantic import StrictInt, TypeAdapter
from werkzeug.serving import WSGIRequestHandler, make_server

from pulsesmith.device.dashboard.live_view import LiveView
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.base import translate_validation_error

_HOST = "127.0.0.1"
_MAX_REQUEST_BYTES = 4096
_SHUTDOWN_POLL_INTERVAL_S = 0.05
_THRESHOLD_VALUES = TypeAdapter(dict[str, StrictInt])
# Plotly sets inline styles, and draws a heat map through a data URL. No other page may embed this one.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"
)


class _SilentHandler(WSGIRequestHandler):
    @override
    def log(self, type: str, message: str, *args: Any) -> None:
        """Keep the request log out of the terminal display."""


def create_application(view: LiveView) -> flask.Flask:
    """Return the WSGI application that serves `view`."""
    directory = str(files("pulsesmith.templates") / "dashboard")
    application = flask.Flask(__name__, static_folder=directory, static_url_path="")
    # After DNS rebinding, another site's requests arrive with that site's name in the header Host.
    application.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)

    @application.before_request
    def reject_cross_site_change() -> ResponseReturnValue | None:
        request = flask.request
        # A browser states the origin of every POST, and sends JSON to another origin only if that origin permits it.
        is_same_origin = request.origin in (None, request.host_url.removesuffix("/"))
        if request.method == "POST" and not (is_same_origin and request.is_json):
            return {"error": "a change must be application/json, from this server's own page"}, 403
        return None

    @application.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @application.errorhandler(PulsesmithError)
    def report_error(error: PulsesmithError) -> ResponseReturnValue:
        return {"error": str(error)}, 400

    @application.get("/")
    def get_page() -> ResponseReturnValue:
        return application.send_static_file("index.html")

    @application.get("/plotly.min.js")
    def get_plot_library() -> ResponseReturnValue:
        return flask.send_file(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))

    @application.get("/api/state")
    def get_state() -> ResponseReturnValue:
        return view.build_snapshot() or ({"error": "the acquisition has not started yet"}, 503)

    @application.post("/api/thresholds")
    def set_thresholds() -> ResponseReturnValue:
        with translate_validation_error("invalid thresholds"):
            values = _THRESHOLD_VALUES.validate_json(flask.request.get_data())
        return view.request_thresholds(values)

    @application.post("/api/clear")
    def clear_histograms() -> ResponseReturnValue:
        view.clear_histograms()
        return {}

    return application


@contextmanager
def serve_page(view: LiveView, port: int) -> Iterator[str]:
    """Serve `view` on `port` of the loopback interface during the block, and yield the URL. Port 0 selects a free one.

    Raises:
        PulsesmithError: The port is in use or not permitted.
    """
    try:
        listener = socket.create_server((_HOST, port))  # Werkzeug would exit the process if it could not bind.
    except OSError as error:
        raise PulsesmithError(f"cannot listen on --http {port}: {error.strerror}") from error
    with listener:
        application = create_application(view)
        server = make_server(_HOST, port, application, True, request_handler=_SilentHandler, fd=listener.fileno())
        thread = threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_INTERVAL_S], name="pulsesmith-page")
        thread.start()
        try:
            yield f"http://{_HOST}:{listener.getsockname()[1]}/"
        finally:
            server.shutdown()
            thread.join()
