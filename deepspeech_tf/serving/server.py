"""Listening, loading the model meanwhile, and draining on a signal."""

import ipaddress
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from deepspeech_tf.artifacts.export_folder import find_version
from deepspeech_tf.errors import UserError
from deepspeech_tf.serving.app import Service
from deepspeech_tf.serving.connections import BACKLOG, Connection, LiveConnection
from deepspeech_tf.serving.settings import ServeConfig

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "DEEPSPEECH_TF_API_TOKEN"
_DRAIN_SECONDS, _LAST_REPLIES_SECONDS = 25, 4  # Kubernetes kills after 30.
_POLL_SECONDS = 0.1  # A signal that lands on another thread cannot wake the main one.


def serve(config: ServeConfig) -> int:
    """Serve until SIGTERM or SIGINT, answer the requests in hand, and return the signal.

    Threads may then still be inside the model or its loading, which nothing can interrupt.
    """
    version = find_version(config.export_dir)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UserError(f"{TOKEN_VARIABLE} must fit in a header: use printable ASCII.")
    service = Service(config, token)
    server = http_server(service)
    # Each malformed form is answered with a 400, and need not be logged as well.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    received: list[int] = []
    with _listen(config.host, config.port) as listener:
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if not token and not ipaddress.ip_address(host).is_loopback:
            log.warning("Anyone who can reach %s may use it: set %s.", url, TOKEN_VARIABLE)
        earlier = {
            stop: signal.signal(stop, lambda number, _: received.append(number))
            for stop in (signal.SIGTERM, signal.SIGINT)
        }
        log.info("Listening on %s and loading %s.", url, version.absolute())
        # Off the main thread uvicorn leaves signals alone, and /healthz answers during the load.
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        try:
            loading = ThreadPoolExecutor(1, thread_name_prefix="load").submit(service.load)
            _wait(thread, until=lambda: received or loading.done())
            if loading.done() and not received:
                loading.result()
                log.info("Ready at %s/v1/audio/transcriptions, with a page to try at %s", url, url)
            _wait(thread, until=lambda: received)
        finally:
            server.should_exit = True
            service.streams.stop()
            deadline = time.monotonic() + _DRAIN_SECONDS
            _wait(thread, until=lambda: len(received) > 1 or time.monotonic() > deadline)
            service.abandon()
            thread.join(_LAST_REPLIES_SECONDS)
            for number, handler in earlier.items():
                signal.signal(number, handler)
    if not received:
        raise RuntimeError("The HTTP server stopped by itself.")
    log.info("Stopped.")
    return received[0]


def http_server(service: Service) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            service.app,
            http=Connection,
            backlog=BACKLOG,
            lifespan="off",
            ws=LiveConnection,
            ws_max_size=int(service.config.max_upload_megabytes * 2**20),
            ws_per_message_deflate=False,  # Audio hardly shrinks, and the cores are the model's.
            ws_ping_timeout=None,  # A pong waits behind audio that the server has not yet read.
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,
            server_header=False,
        )
    )


def _wait(server_thread: threading.Thread, until: Callable[[], object]) -> None:
    while server_thread.is_alive() and not until():
        server_thread.join(_POLL_SECONDS)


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
