import contextlib
import http.client
import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import httpx
import pytest
import soundfile

from deepspeech_tf.artifacts.export_folder import read_spec
from deepspeech_tf.cli.serve import COMMAND
from tests.support import live
from tests.support.tones import RATE, synthesize


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_real_server_loads_behind_healthz_and_drains_on_sigterm(tone_export):
    audio = io.BytesIO()
    soundfile.write(audio, synthesize("bad cab"), RATE, format="WAV")
    form = httpx.Request("POST", "http://127.0.0.1", files={"file": audio.getvalue()})
    body = form.read()
    command = [sys.executable, "-m", "deepspeech_tf.cli.serve", f"--export_dir={tone_export}"]
    environment = os.environ | {"DEEPSPEECH_TF_API_TOKEN": "secret"}
    with subprocess.Popen(
        [*command, "--port=0"], stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120
            ) as client:
                assert client.get("/healthz").status_code == 503
                assert server.stderr.readline().startswith("Ready")
                assert client.get("/healthz").status_code == 200
                assert client.post("/v1/audio/transcriptions").status_code == 401

                upload = http.client.HTTPConnection("127.0.0.1", port, 60)
                headers = {**form.headers, "Authorization": "Bearer secret"}
                upload.request("POST", "/v1/audio/transcriptions", body[:999], headers)
                while "deepspeech_requests_held 1.0" not in client.get("/metrics").text:
                    time.sleep(0.01)
            bearer = {"Authorization": "Bearer secret"}
            with live.open_socket(f"127.0.0.1:{port}", additional_headers=bearer) as speaker:
                live.send(speaker, live.append(live.pcm(live.talk(1, "ace bed"))))
                live.events_until(speaker, "speech_started")
                server.send_signal(signal.SIGTERM)
                events = [json.loads(message) for message in speaker]
            assert live.fields(events, "transcript") == ["ace bed"]
            assert (events[-1]["error"]["code"], speaker.close_code) == ("shutting_down", 1001)
            while is_listening(port):
                time.sleep(0.01)
            upload.send(body[999:])
            assert json.load(upload.getresponse()) == {"text": "bad cab"}
            assert server.wait(60) == 143
            assert server.stderr.read() == "Stopped.\n"
        finally:
            server.kill()


STUCK_SERVER = """
import sys, threading
from deepspeech_tf.cli.serve import COMMAND
from deepspeech_tf.acoustic import Export
from deepspeech_tf.serving import server
import numpy as np

class StuckModel:
    calls = 0
    def __init__(self, *_, **__):
        if sys.argv[1] == "loading":
            threading.Event().wait()
    def log_probs(self, clips):
        self.calls += 1
        if self.calls > 1:
            threading.Event().wait()
        return [np.zeros((1, int(sys.argv[3])), np.float32)]

Export.load = StuckModel
server._DRAIN_SECONDS = float(sys.argv[2])
COMMAND.main(sys.argv[4:])
"""


@contextlib.contextmanager
def stuck_server(export, stuck_in, drain_seconds):
    classes = read_spec(export / "1").alphabet.num_classes
    command = [sys.executable, "-c", STUCK_SERVER, stuck_in, str(drain_seconds), str(classes)]
    flags = [f"--export_dir={export}", "--port=0", "--batch_size=1"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
        finally:
            server.kill()


@pytest.mark.parametrize(("drain_seconds", "second_signal"), [(0.2, False), (600, True)])
def test_work_that_cannot_finish_gets_a_503_and_the_process_exits(
    tone_export, drain_seconds, second_signal
):
    audio = io.BytesIO()
    soundfile.write(audio, synthesize("bad cab"), RATE, format="WAV")
    form = httpx.Request("POST", "http://127.0.0.1", files={"file": audio.getvalue()})
    body = form.read()
    with stuck_server(tone_export, "the model", drain_seconds) as (server, port):
        assert server.stderr.readline().startswith("Ready")
        # Four are in work, two wait for a thread, and one is still uploading.
        uploads = [http.client.HTTPConnection("127.0.0.1", port, 60) for _ in range(7)]
        for upload, sent in zip(uploads, [body] * 6 + [body[:999]], strict=True):
            upload.request("POST", "/v1/audio/transcriptions", sent, dict(form.headers))
        metrics = f"http://127.0.0.1:{port}/metrics"
        assert any(
            "requests_held 7.0" in httpx.get(metrics, trust_env=False).text for _ in range(500)
        )
        server.send_signal(signal.SIGTERM)
        if second_signal:
            assert any(time.sleep(0.01) or not is_listening(port) for _ in range(3000))
            server.send_signal(signal.SIGINT)
        for upload in uploads:
            reply = upload.getresponse()
            assert (reply.status, json.load(reply)["error"]["code"]) == (503, "shutting_down")
        assert server.wait(60) == 143
        assert server.stderr.read() == "Stopped.\n"


def test_a_live_turn_that_cannot_finish_is_still_closed_cleanly(tone_export):
    with stuck_server(tone_export, "the model", 0.2) as (server, port):
        assert server.stderr.readline().startswith("Ready")
        with live.open_socket(f"127.0.0.1:{port}") as speaker:
            live.send(speaker, live.append(live.pcm(live.talk("ace", 1))))
            live.events_until(speaker, "item.done")
            server.send_signal(signal.SIGTERM)
            (last_word,) = map(json.loads, speaker)
        assert (last_word["error"]["code"], speaker.close_code) == ("shutting_down", 1001)
        assert server.wait(60) == 143


def test_sigterm_does_not_wait_for_the_model_to_load(tone_export):
    with stuck_server(tone_export, "loading", 600) as (server, _):
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 143


def test_a_port_in_use_is_explained(tone_export, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [f"--export_dir={tone_export}", f"--port={taken.getsockname()[1]}"]
        assert COMMAND.run(flags) == 1
    assert "Cannot listen on" in capsys.readouterr().err


def test_a_failed_load_stops_the_server(tone_export, capsys):
    assert COMMAND.run([f"--export_dir={tone_export}", "--port=0", "--lm_path=missing.arpa"]) == 1
    err = capsys.readouterr().err
    assert "missing.arpa" in err
    assert not is_listening(int(re.search(r"127\.0\.0\.1:(\d+)", err)[1]))
