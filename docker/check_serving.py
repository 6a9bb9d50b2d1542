"""Run inside the onnx image: `transcribe` and `serve` must agree, with no TensorFlow there."""

import importlib.util
import json
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

PORT = 8000


def served_text(audio: bytes) -> str:
    head = b'--part\r\nContent-Disposition: form-data; name="file"; filename="audio"\r\n\r\n'
    request = urllib.request.Request(
        f"http://127.0.0.1:{PORT}/v1/audio/transcriptions",
        head + audio + b"\r\n--part--\r\n",
        {"Content-Type": "multipart/form-data; boundary=part"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(100):
        try:
            return json.load(direct.open(request))["text"]
        except OSError:
            time.sleep(0.2)
    sys.exit("serve did not answer.")


def main(export_dir: str, audio: str) -> None:
    assert importlib.util.find_spec("tensorflow") is None
    flag = f"--export_dir={export_dir}"
    text = subprocess.check_output(["deepspeech-tf", "transcribe", flag, audio], text=True).strip()
    with subprocess.Popen(["deepspeech-tf", "serve", flag, f"--port={PORT}"]) as server:
        try:
            served = served_text(Path(audio).read_bytes())
        finally:
            server.terminate()
    assert text and served == text, (served, text)
    assert server.returncode == 128 + signal.SIGTERM
    print(f"transcribe and serve both heard: {text}")


main(*sys.argv[1:])
