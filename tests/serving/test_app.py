import contextlib
import errno
import functools
import http.client
import io
import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest
import soundfile
from openai.types.audio import TranscriptionDiarized, TranscriptionStreamEvent, TranscriptionVerbose
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

from deepspeech_tf.cli import transcribe
from deepspeech_tf.inference import transcriber
from deepspeech_tf.serving import app, connections, uploads
from deepspeech_tf.serving.app import Service
from deepspeech_tf.serving.settings import ServeConfig
from tests.support.fake_model import ToneRuntime
from tests.support.live import listening, talk
from tests.support.tones import RATE, sentences, synthesize

PATH = "/v1/audio/transcriptions"
TOKEN = "secret"
MAX_REQUESTS = 12


def encoded(samples, rate=RATE, kind="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=kind)
    return file.getvalue()


SPEECH = encoded(synthesize("bad cab"))


@pytest.fixture(scope="module")
def client(fake_export):
    config = ServeConfig(
        export_dir=fake_export,
        max_requests=MAX_REQUESTS,
        max_upload_megabytes=2,
        max_audio_seconds=50,
    )
    service = Service(config, TOKEN)
    service.load()
    headers = {"Authorization": f"Bearer {TOKEN}"}
    limits = httpx.Limits(keepalive_expiry=2)  # By default it would race the server's five seconds.
    with (
        listening(service) as address,
        httpx.Client(
            base_url=f"http://{address}",
            headers=headers,
            trust_env=False,
            timeout=60,
            limits=limits,
        ) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def create(client):
    with openai.OpenAI(
        base_url=str(client.base_url.join("/v1")),
        api_key=TOKEN,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    ) as api:
        yield lambda audio, **options: api.audio.transcriptions.create(
            model="whisper-1", file=("a.wav", audio), **options
        )


def metric(client, name, **labels):
    """On a connection of its own, as some tests have the server close those that are idle."""
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, 60)
    with contextlib.closing(connection):
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if (s.name, s.labels) == (name, labels))


def wait_until_held(client, count):
    deadline = time.monotonic() + 60
    while metric(client, "deepspeech_requests_held") != count:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def unfinished_upload(client):
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, 60)
    headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": "999"}
    connection.request("POST", PATH, b"--x\r\n", {**client.headers, **headers})
    return contextlib.closing(connection)


@pytest.mark.parametrize("name", ["text", "srt", "vtt"])
def test_the_openai_client_gets_what_transcribe_prints(create, fake_export, tmp_path, capsys, name):
    long = np.concatenate([np.pad(synthesize(text), 9000) for text in sentences(20)])
    soundfile.write(tmp_path / "long.wav", long, RATE)
    flags = [f"--export_dir={fake_export}", f"--output_format={name}"]
    assert transcribe.COMMAND.run([*flags, str(tmp_path / "long.wav")]) == 0
    assert len(long) > 30 * RATE
    assert create(encoded(long), response_format=name) == capsys.readouterr().out


def test_json_replies_fit_the_clients_own_types(create):
    assert create(SPEECH, prompt="unused", temperature=0.5).text == "bad cab"
    reply = create(
        SPEECH, response_format="verbose_json", language="en", timestamp_granularities=["word"]
    )
    reply = TranscriptionVerbose.model_validate(reply.to_dict(), strict=True)
    assert (reply.text, reply.language, reply.duration) == ("bad cab", "en", 0.76)
    assert [word.word for word in reply.words] == ["bad", "cab"]
    assert [(s.text, s.end) for s in reply.segments] == [("bad cab", reply.words[-1].end)]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_may_send_any_format(client, tmp_path):
    stereo = np.repeat(synthesize("bad cab"), 3)[:, None] * [1, 0.5]
    (tmp_path / "a").write_bytes(encoded(stereo, 3 * RATE, "FLAC"))
    command = ["curl", "-sS", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}"]
    out = subprocess.check_output(
        [*command, "-F", f"file=@{tmp_path}/a", f"{client.base_url}{PATH}"]
    )
    assert json.loads(out) == {"text": "bad cab"}


@pytest.mark.parametrize(
    ("audio", "options", "status", "code"),
    [
        (b"", {}, 400, "invalid_audio"),
        (b"not audio" * 99, {}, 400, "invalid_audio"),
        (SPEECH[:30], {}, 400, "invalid_audio"),
        (SPEECH, {"response_format": "xml"}, 400, "unsupported_value"),
        (SPEECH, {"stream": True, "response_format": "srt"}, 400, "unsupported_value"),
        (bytes(8 << 20), {}, 413, "upload_too_large"),
        (encoded(np.zeros(51 * RATE), kind="FLAC"), {}, 413, "audio_too_long"),
        (SPEECH, {"extra_headers": {"Authorization": "Bearer wrong"}}, 401, "invalid_api_key"),
    ],
    ids=range(8),
)
def test_refusals_reach_the_openai_client(client, create, audio, options, status, code):
    before = metric(client, "deepspeech_requests_total", status=str(status))
    with pytest.raises(openai.APIStatusError) as raised:
        create(audio, **options)
    assert (raised.value.status_code, raised.value.code) == (status, code)
    assert metric(client, "deepspeech_requests_total", status=str(status)) == before + 1


def test_a_chunked_upload_is_counted_too(client):
    form = client.build_request("POST", PATH, files={"file": bytes(3 << 20)})
    headers = {"Content-Type": form.headers["Content-Type"]}
    assert client.post(PATH, content=iter([form.read()]), headers=headers).status_code == 413


def test_paths_are_never_opened(client, tmp_path):
    path = tmp_path / "a.wav"
    path.write_bytes(SPEECH)
    playlists = [f"ffconcat version 1.0\nfile {path}\n", f"#EXTM3U\n#EXTINF:1,\n{path}\n"]
    parts = [(None, str(path)), (str(path), b""), *(("a.m3u8", text) for text in playlists)]
    assert [client.post(PATH, files={"file": part}).status_code for part in parts] == [400] * 4


def test_broken_forms_get_400_in_the_error_form(client):
    form = client.build_request("POST", PATH, files={"file": SPEECH}, data={"model": "any"})
    body, kind = form.read(), form.headers["Content-Type"]
    random = np.random.default_rng(0)
    requests = [(body[:end], kind) for end in range(0, 330, 11)]
    requests += [(body, other) for other in ("audio/wav", "multipart/form-data", f"{kind}x")]
    requests += [(random.bytes(200), kind), (body, "multipart/form-data; boundary=" + "x" * 999)]
    for content, content_type in requests:
        reply = client.post(PATH, content=content, headers={"Content-Type": content_type})
        assert reply.status_code == 400 and reply.json()["error"]["message"]
    assert client.get(PATH).json()["error"]["type"] == "invalid_request_error"


def test_concurrent_requests_share_batches_and_keep_their_own_text(client, monkeypatch):
    texts = [text for text in sentences(200) if len(text) == 7][:MAX_REQUESTS]
    release, log_probs = threading.Event(), ToneRuntime.log_probs
    monkeypatch.setattr(
        ToneRuntime, "log_probs", lambda *given: release.wait(60) and log_probs(*given)
    )
    calls_before = metric(client, "deepspeech_batch_clips_count")
    with ThreadPoolExecutor(len(texts)) as pool:
        replies = [
            pool.submit(client.post, PATH, files={"file": encoded(synthesize(t))}) for t in texts
        ]
        wait_until_held(client, MAX_REQUESTS)
        full = client.post(PATH, files={"file": SPEECH})
        assert client.get("/healthz").status_code == 200
        release.set()
    assert (full.status_code, full.headers["Retry-After"]) == (429, "1")
    assert [reply.result().json()["text"] for reply in replies] == texts
    assert metric(client, "deepspeech_batch_clips_count") - calls_before < len(texts)


def test_stalled_and_abandoned_uploads_give_their_place_back(client, monkeypatch):
    with unfinished_upload(client):
        wait_until_held(client, 1)
    wait_until_held(client, 0)
    monkeypatch.setattr(uploads, "_PATIENCE_SECONDS", 0.05)
    with unfinished_upload(client) as connection:
        assert connection.getresponse().status == 408
    wait_until_held(client, 0)


def connect(client, sent=b""):
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), 20)
    connection.sendall(sent)
    return connection


def read_until_closed(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while more := connection.recv(1 << 16):
            received += more
    return received


HALF_A_HEADER = b"GET /healthz HTTP/1.1\r\nHost: a\r\n"


@pytest.mark.parametrize("sent", [b"", HALF_A_HEADER])
def test_a_connection_without_a_request_is_closed(client, monkeypatch, sent):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.1)
    with connect(client, sent) as connection:
        assert read_until_closed(connection) == b""


@pytest.mark.parametrize(
    "start",
    [
        HALF_A_HEADER + b"\r\n" + HALF_A_HEADER,
        f"POST {PATH} HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n".encode(),
    ],
    ids=["a second header", "a refused upload"],
)
def test_trickling_after_a_reply_does_not_keep_a_connection(client, monkeypatch, start):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.3)
    with connect(client, start) as connection:
        assert connection.recv(8) == b"HTTP/1.1"
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                connection.sendall(b"x")
                time.sleep(0.02)


def test_the_oldest_idle_connections_make_room_and_requests_stay(client, monkeypatch):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 600)
    monkeypatch.setattr(connections, "_MAX_IDLE", 4)
    with unfinished_upload(client), contextlib.ExitStack() as stack:
        wait_until_held(client, 1)
        idle = [stack.enter_context(connect(client)) for _ in range(10)]
        assert [read_until_closed(connection) for connection in idle[:6]] == [b""] * 6
        idle[-1].sendall(HALF_A_HEADER + b"\r\n")
        assert idle[-1].recv(12) == b"HTTP/1.1 200"
        assert metric(client, "deepspeech_requests_held") == 1
    wait_until_held(client, 0)


def test_a_request_may_take_longer_than_a_connection_may_idle(client, monkeypatch):
    log_probs = ToneRuntime.log_probs
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.5)
    monkeypatch.setattr(
        ToneRuntime, "log_probs", lambda *given: time.sleep(0.8) or log_probs(*given)
    )
    url, headers = client.base_url.join(PATH), client.headers
    reply = httpx.post(url, files={"file": SPEECH}, headers=headers, trust_env=False, timeout=60)
    assert reply.json() == {"text": "bad cab"}


def test_a_full_tmpdir_is_a_503_and_small_uploads_still_work(client, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FullDisk())
    reply = client.post(PATH, files={"file": encoded(np.zeros(40 * RATE))})
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "storage_full")
    assert client.post(PATH, files={"file": SPEECH}).json() == {"text": "bad cab"}


def test_a_failure_of_the_model_is_a_500_that_reveals_nothing(client, monkeypatch):
    def fail(*_):
        raise MemoryError("a private detail")

    with monkeypatch.context() as patch:
        patch.setattr(ToneRuntime, "log_probs", fail)
        reply = client.post(PATH, files={"file": SPEECH}, headers={"Connection": "close"})
    assert (reply.status_code, reply.json()["error"]["type"]) == (500, "server_error")
    assert "private" not in reply.text
    assert client.post(PATH, files={"file": SPEECH}).json() == {"text": "bad cab"}


@pytest.mark.parametrize(("count", "names"), [(None, "121"), (2, "121"), (1, "1")])
def test_diarized_json_gives_each_turn_its_speaker(create, count, names):
    audio = encoded(talk("ab" * 20, 2, "ab" * 20, 2, "de" * 20, 2, "ba" * 20))
    reply = create(audio, response_format="diarized_json", extra_body={"speakers": count})
    found = TranscriptionDiarized.model_validate(reply.model_dump())
    assert [each.speaker for each in found.segments] == [f"speaker {n}" for n in names]
    assert " ".join(each.text for each in found.segments) == found.text


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"speakers": "many"}, "from 1 to 10"),
        ({"known_speaker_names[]": "Ann"}, "leave out"),
    ],
)
def test_speakers_that_cannot_be_given_are_refused(client, fields, cure):
    fields = fields | {"response_format": "diarized_json"}
    reply = client.post(PATH, files={"file": SPEECH}, data=fields)
    assert reply.status_code == 400 and cure in reply.json()["error"]["message"]


LONG = encoded(talk(*(part for text in sentences(16) for part in (text, 1.5))))
# One frame, in which b is a little likelier than c.
UNSURE = np.log([[0.01, 0.01, 0.6, 0.35, 0.01, 0.01, 0.01]], dtype=np.float32)


@pytest.mark.parametrize("name", ["json", "text", "diarized_json"])
def test_a_stream_of_events_adds_up_to_the_whole_reply(create, name):
    events = list(create(LONG, stream=True, response_format=name))
    for event in events:
        TypeAdapter(TranscriptionStreamEvent).validate_python(event.to_dict())
    deltas = [event.delta for event in events if event.type == "transcript.text.delta"]
    assert len(deltas) > 1 and "".join(deltas) == events[-1].text == create(LONG).text
    turns = [event.text for event in events if event.type == "transcript.text.segment"]
    assert " ".join(turns) == (events[-1].text if name == "diarized_json" else "")


def test_the_first_words_come_early_and_a_client_that_leaves_ends_the_work(
    client, create, monkeypatch
):
    release, log_probs, calls = threading.Event(), ToneRuntime.log_probs, []

    def stall_after_the_first(*given):
        calls.append(len(given[1]))
        assert len(calls) == 1 or release.wait(60)
        return log_probs(*given)

    monkeypatch.setattr(ToneRuntime, "log_probs", stall_after_the_first)
    monkeypatch.setattr(transcriber, "_PROMPT_POOL_SECONDS", 0.1)
    before = metric(client, "deepspeech_requests_total", status="499")
    with create(LONG, stream=True) as events:
        assert next(events).delta == sentences(16)[0]
    time.sleep(0.2)
    release.set()
    wait_until_held(client, 0)
    assert (
        sum(calls) < 8 and metric(client, "deepspeech_requests_total", status="499") == before + 1
    )


def test_a_failure_in_mid_stream_is_an_error_event(create, monkeypatch):
    decode, calls = transcriber.Transcriber.decode, []

    def fail_later(*given):
        calls.append(1)
        assert len(calls) < 3, "a private detail"
        return decode(*given)

    monkeypatch.setattr(transcriber.Transcriber, "decode", fail_later)
    with pytest.raises(openai.APIError, match="The server failed"):
        list(create(LONG, stream=True))
    with pytest.raises(openai.BadRequestError):
        create(b"not audio" * 99, stream=True)


def test_logprobs_are_the_logarithms_of_the_words_confidences(create):
    words = create(SPEECH, response_format="verbose_json").words
    expected = [
        (w.word, list(w.word.encode()), pytest.approx(np.log(w.confidence), abs=1e-3))
        for w in words
    ]
    *_, done = create(SPEECH, include=["logprobs"], stream=True)
    for found in (create(SPEECH, include=["logprobs"]), done):
        assert [(each.token, each.bytes, each.logprob) for each in found.logprobs] == expected
    assert create(SPEECH).logprobs is None


def test_keywords_are_hot_words_for_their_own_request(create, monkeypatch):
    monkeypatch.setattr(ToneRuntime, "log_probs", lambda _, clips: [UNSURE for _ in clips])
    texts = [create(SPEECH, keywords=words).text for words in ([], ["C", "dec ace"], [])]
    assert texts == ["b", "c", "b"]


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"keywords": ["zebra"]}, "keywords has 'zebra', and the model cannot write 'r', 'z'"),
        ({"keywords": ["ab"] * 101}, "up to 100 words"),
        ({"include": ["other"]}, "only logprobs"),
        ({"include": ["logprobs"], "response_format": "srt"}, "JSON"),
    ],
)
def test_a_field_that_cannot_be_obeyed_is_refused(create, options, cure):
    with pytest.raises(openai.BadRequestError) as raised:
        create(SPEECH, **options)
    assert cure in raised.value.body["message"]


def test_a_request_waits_for_the_model_and_is_then_told_to_wait_longer(fake_export, monkeypatch):
    service = Service(ServeConfig(export_dir=fake_export), "")
    with listening(service) as address, ThreadPoolExecutor(1) as pool:
        post = functools.partial(httpx.post, f"http://{address}{PATH}", files={"file": SPEECH})
        with monkeypatch.context() as patch:
            patch.setattr(app, "_WAIT_FOR_MODEL_SECONDS", 0.01)
            late = post(trust_env=False)
        assert (late.json()["error"]["code"], late.headers["Retry-After"]) == ("loading", "10")
        reply = pool.submit(post, trust_env=False, timeout=60)
        while not service._held:
            time.sleep(0.01)
        service.load()
        assert reply.result().json() == {"text": "bad cab"}


WORD = {"word": "a", "start": 1, "end": 2, "doubtful": False, "follows_space": True}
SAVED = {"format": "eaf", "name": "../../a.wav", "duration": 3, "words": [WORD]}


@pytest.mark.parametrize(
    "change",
    [{"format": "exe"}, {"words": []}, {"words": 7}, {"name": None}, {"duration": "3"}]
    + [{"words": [WORD | word]} for word in ({"word": " "}, {"end": 0}, {"start": float("nan")})],
)
def test_only_what_the_page_sends_is_saved(client, change):
    draft = client.post("/page/save", json=SAVED).text
    assert 'MEDIA_URL="file:///a.wav"' in draft and 'RELATIVE_MEDIA_URL="./a.wav"' in draft
    assert client.post("/page/save", content=json.dumps(SAVED | change)).status_code == 400
    assert client.post("/page/save", json=SAVED, headers={"Authorization": ""}).status_code == 401
