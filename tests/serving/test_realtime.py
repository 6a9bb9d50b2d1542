import asyncio
import contextlib
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from deepspeech_tf.errors import UserError
from deepspeech_tf.serving import connections, page
from deepspeech_tf.serving.app import Service
from deepspeech_tf.serving.realtime import streams as backlog
from deepspeech_tf.serving.realtime.session import Session
from deepspeech_tf.serving.settings import ServeConfig
from tests.support import live
from tests.support.live import CLEAR, append, events_until, fields, pcm, send, talk, update
from tests.support.tones import sentences

TOKEN = "se/cret="
BEARER = {"Authorization": f"Bearer {TOKEN}"}
FRIEND = "https://friend.example"
MAX_STREAMS = 6


@pytest.fixture(scope="module")
def service(fake_streaming_export):
    limits = {"max_streams": MAX_STREAMS, "max_upload_megabytes": 1}
    return live.loaded_service(fake_streaming_export, TOKEN, allowed_origins=FRIEND, **limits)


@pytest.fixture(scope="module")
def running(service):
    with live.listening(service) as address:
        yield address


@pytest.fixture
def address(running, service):
    """Each test must leave every place free."""
    yield running
    wait_for(lambda: not len(service.streams))


def wait_for(condition):
    assert any(condition() or time.sleep(0.01) for _ in range(6000))


def connect(address, **options):
    return live.open_socket(address, additional_headers=BEARER, **options)


def refusal(address, **options):
    with pytest.raises(InvalidStatus) as caught, live.open_socket(address, **options):
        pass
    reply = caught.value.response
    return reply.status_code, json.loads(reply.body)["error"]["code"]


def close_code(websocket):
    with pytest.raises(ConnectionClosed) as caught:
        websocket.recv(60)
    return caught.value.rcvd.code


def http(method, address, path, **options):
    return httpx.request(method, f"http://{address}{path}", trust_env=False, **options)


def test_openais_client_lists_the_model_and_gets_captions(address, fake_streaming_export):
    with openai.OpenAI(
        base_url=f"http://{address}/v1",
        websocket_base_url=f"ws://{address}/v1",
        api_key=TOKEN,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    ) as client:
        (model,) = client.models.list()
        assert model.id == f"{fake_streaming_export.name}-1"
        direct = {"proxy": None}
        with client.realtime.connect(model=model.id, websocket_connection_options=direct) as api:
            created = api.recv()
            assert (created.type, created.session.type) == ("session.created", "transcription")
            assert created.session.audio.input.format.rate == 24000
            api.session.update(session=update(transcription={"language": "xx"})["session"])
            assert api.recv().session.audio.input.transcription.language == "xx"
            api.input_audio_buffer.append(audio=append(pcm(talk("bad cab", 1, "ace")))["audio"])
            api.input_audio_buffer.commit()
            deltas, transcripts = "", []
            while len(transcripts) < 2:
                event = api.recv()
                if event.type == "conversation.item.input_audio_transcription.delta":
                    deltas += event.delta
                elif event.type == "conversation.item.input_audio_transcription.completed":
                    transcripts.append(event.transcript)
    assert (deltas, transcripts) == ("bad cabace", ["bad cab", "ace"])


def test_streams_at_once_keep_their_own_words_even_through_a_full_backlog(address, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 20_000)

    def transcripts(texts):
        data = pcm(talk(texts[0], 1, texts[1], 1))
        with connect(address, max_queue=None) as websocket:
            send(websocket, *(append(data[i : i + 960]) for i in range(0, len(data), 960)), CLEAR)
            return fields(events_until(websocket, "cleared"), "transcript")

    scripts = [sentences(2, seed) for seed in range(MAX_STREAMS)]
    with ThreadPoolExecutor(MAX_STREAMS) as pool:
        assert list(pool.map(transcripts, scripts)) == scripts


def test_a_full_backlog_reads_no_more_until_it_is_taken():
    class Flood:
        async def receive(self):
            await asyncio.sleep(0)
            return {"type": "websocket.receive", "text": "x" * (backlog.MAX_BYTES // 4)}

    async def sizes():
        held, found = backlog.Backlog(), []
        reading = asyncio.create_task(held.fill(Flood()))
        for _ in range(2):
            for _ in range(50):
                await asyncio.sleep(0)
            found.append(len(await held.take(60)))
        reading.cancel()
        return found

    assert asyncio.run(sizes()) == [4, 4]


def test_the_token_comes_in_a_header_or_as_browsers_send_it(address):
    assert refusal(address) == (401, "invalid_api_key")
    assert refusal(address, subprotocols=["realtime", "openai-insecure-api-key.%ff"])[0] == 401
    assert http("GET", address, "/v1/models").status_code == 401
    offered = ["realtime", "openai-insecure-api-key.se%2Fcret%3D"]
    with live.open_socket(address, subprotocols=offered) as websocket:
        assert websocket.subprotocol == "realtime"
        assert json.loads(websocket.recv(60))["type"] == "session.created"


def test_only_its_own_page_and_allowed_origins_connect(address):
    for origin in (f"http://{address}", FRIEND):
        with connect(address, origin=origin) as websocket:
            assert json.loads(websocket.recv(60))["type"] == "session.created"
    for origin in (
        "https://other.example",
        "null",
        f"{FRIEND}.other.example",
        "http://127.0.0.1:1",
    ):
        refused = refusal(address, origin=origin, additional_headers=BEARER)
        assert refused == (403, "origin_not_allowed")


def test_cors_is_for_allowed_origins_and_off_by_default(address, fake_export):
    def allowed(address, origin):
        asked = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        asked["Access-Control-Request-Headers"] = "authorization"
        reply = http("OPTIONS", address, "/v1/audio/transcriptions", headers=asked)
        return reply.headers.get("access-control-allow-origin")

    assert (allowed(address, FRIEND), allowed(address, "https://other.example")) == (FRIEND, None)
    refused = http("GET", address, "/v1/models", headers={"Origin": FRIEND})
    assert refused.headers["access-control-allow-origin"] == FRIEND
    with live.listening(Service(ServeConfig(export_dir=fake_export), "")) as unloaded:
        assert allowed(unloaded, FRIEND) is None
        assert refusal(unloaded, origin=FRIEND) == (403, "origin_not_allowed")
        assert refusal(unloaded) == (503, "loading")
    with pytest.raises(UserError, match="final slash"):
        ServeConfig(export_dir=fake_export, allowed_origins=f"{FRIEND}/")


def test_a_full_server_refuses_until_a_client_vanishes(address, service):
    with contextlib.ExitStack() as stack:
        first, *_ = [stack.enter_context(connect(address)) for _ in range(MAX_STREAMS)]
        assert refusal(address, additional_headers=BEARER) == (429, "too_many_streams")
        assert f"deepspeech_streams_open {MAX_STREAMS}.0" in http("GET", address, "/metrics").text
        send(first, append(pcm(talk("bad cab"))))
        first.socket.shutdown(socket.SHUT_RDWR)
        wait_for(lambda: len(service.streams) < MAX_STREAMS)
        stack.enter_context(connect(address))


@pytest.mark.parametrize("size", [2**20 + 1, 2**25])
def test_a_message_that_is_too_large_closes_the_connection(address, size):
    with connect(address) as websocket:
        websocket.recv(60)
        websocket.send("x" * size)  # All of it is taken, as a reset could overtake the code.
        assert close_code(websocket) == 1009


def test_a_client_that_reads_nothing_is_dropped(address, service, monkeypatch):
    monkeypatch.setattr(connections, "_UNREAD_SECONDS", 0.05)
    with connect(address, max_queue=1, close_timeout=0) as websocket:
        # Each error repeats the long id, which soon fills the buffers on the way back.
        mistake = json.dumps({"type": "unknown", "event_id": "x" * 500_000})
        with pytest.raises(ConnectionClosed):
            for _ in range(1000):
                websocket.send(mistake)


def test_a_live_connection_is_not_taken_for_an_idle_request(address):
    with connect(address) as websocket:
        websocket.recv(60)
        assert not connections.Connection._idle


def test_a_failure_is_logged_and_reported(address, monkeypatch, caplog):
    monkeypatch.setattr(Session, "_obey", lambda *_: 1 / 0)
    with connect(address) as websocket:
        send(websocket, CLEAR)
        assert events_until(websocket, "error")[-1]["error"]["code"] == "internal_error"
        assert close_code(websocket) == 1011
    assert "ZeroDivisionError" in caplog.text


def test_an_idle_connection_is_closed_with_a_reason(fake_export):
    service = live.loaded_service(fake_export, max_idle_seconds=0.05)
    with live.listening(service) as address, live.open_socket(address) as websocket:
        assert events_until(websocket, "error")[-1]["error"]["code"] == "idle_timeout"
        assert close_code(websocket) == 1000


def test_the_page_needs_no_token_and_names_nothing_outside(address):
    reply = http("GET", address, "/")
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    assert reply.headers["content-security-policy"].startswith("default-src 'none'")
    for name in page._FILES:
        text = http("GET", address, f"/page/{name}").raise_for_status().text
        assert not re.search(r"https?://|innerHTML", text)
    assert http("GET", address, "/page/__init__.py").status_code == 404
