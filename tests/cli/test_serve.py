import http.client
import importlib.util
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
import soundfile

from deepspeech_tf.cli.serve import COMMAND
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
            server.send_signal(signal.SIGTERM)
            while is_listening(port):
                time.sleep(0.01)
            upload.send(body[999:])
            assert json.load(upload.getresponse()) == {"text": "bad cab"}
            assert server.wait(60) == 143
            assert server.stderr.read() == "Stopped.\n"
        finally:
            server.kill()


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


def test_the_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "uvicorn")
    assert COMMAND.run(["--export_dir=export"]) == 1
    assert "needs uvicorn: install deepspeech-tf with its serve extra" in capsys.readouterr().err
