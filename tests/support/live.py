"""A server on loopback, and what a live client says to it."""

import base64
import contextlib
import json
import socket
import threading

import numpy as np
import soxr
from websockets.sync.client import connect

from deepspeech_tf.serving.app import Service
from deepspeech_tf.serving.server import http_server
from deepspeech_tf.serving.settings import ServeConfig
from tests.support.tones import RATE, synthesize

COMMIT, CLEAR = {"type": "input_audio_buffer.commit"}, {"type": "input_audio_buffer.clear"}


@contextlib.contextmanager
def listening(service):
    """Gives the server's host and port."""
    server = http_server(service)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            service.streams.stop()
            thread.join()


def loaded_service(export, token="", **settings):
    service = Service(ServeConfig(export_dir=export, **settings), token)
    service.load()
    return service


def open_socket(address, **options):
    return connect(f"ws://{address}/v1/realtime", proxy=None, **options)


def room(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.002, round(seconds * RATE)).astype(np.float32)


def talk(*parts):
    """Each part is a text to say, or the seconds of a pause."""
    return np.concatenate(
        [(synthesize if isinstance(p, str) else room)(p, seed) for seed, p in enumerate(parts)]
    )


def pcm(samples, rate=24000):
    return (soxr.resample(samples, RATE, rate) * 32767).astype("<i2").tobytes()


def append(data):
    return {"type": "input_audio_buffer.append", "audio": base64.b64encode(data).decode()}


def update(**audio_input):
    session = {"type": "transcription", "audio": {"input": audio_input}}
    return {"type": "session.update", "session": session}


def send(websocket, *events):
    for event in events:
        websocket.send(json.dumps(event))


def events_until(websocket, ending):
    events = [json.loads(websocket.recv(60))]
    while not events[-1]["type"].endswith(ending):
        events.append(json.loads(websocket.recv(60)))
    return events


def fields(events, name):
    return [event[name] for event in events if name in event]
