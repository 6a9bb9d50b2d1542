"""Listening, loading the model meanwhile, and draining on a signal."""

import ipaddress
import logging
import os
import signal
import socket
import threading
from types import FrameType

import uvicorn

from deepspeech_tf.artifacts.export_folder import find_version
from deepspeech_tf.config.inference import ServeConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.http.app import Service

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "DEEPSPEECH_TF_API_TOKEN"
_DRAIN_SECONDS = 25  # Kubernetes kills after 30.


def serve(config: ServeConfig) -> int:
    """Serve until SIGTERM or SIGINT, finish the requests in hand, and return the signal."""
    version = find_version(config.export_dir)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UserError(f"{TOKEN_VARIABLE} must fit in a header: use printable ASCII.")
    service = Service(config, token)
    server = uvicorn.Server(
        uvicorn.Config(
            service.app,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )
    # Each malformed form is answered with a 400, and need not be logged as well.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    received: list[int] = []

    def drain(number: int, _: FrameType | None) -> None:
        server.should_exit, server.force_exit = True, bool(received)
        received.append(number)

    with _listen(config.host, config.port) as listener:
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if not token and not ipaddress.ip_address(host).is_loopback:
            log.warning("Anyone who can reach %s may use it: set %s.", url, TOKEN_VARIABLE)
        log.info("Listening on %s and loading %s.", url, version)
        earlier = {stop: signal.signal(stop, drain) for stop in (signal.SIGTERM, signal.SIGINT)}
        # Off the main thread uvicorn leaves signals alone, and /healthz answers during the load.
        thread = threading.Thread(target=server.run, args=([listener],), name="http")
        thread.start()
        try:
            service.load()
            if not received:
                log.info("Ready at %s/v1/audio/transcriptions", url)
            while thread.is_alive():
                thread.join(0.2)  # A signal that lands on another thread cannot wake this one.
        finally:
            server.should_exit = True
            thread.join()
            for number, handler in earlier.items():
                signal.signal(number, handler)
    if not received:
        raise RuntimeError("The HTTP server stopped by itself.")
    log.info("Stopped.")
    return received[0]


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise UserError(
            f"Cannot listen on --host={host} --port={port} ({error}): choose another port, or an "
            "address of this machine."
        ) from error
    # Connections inherit this. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
