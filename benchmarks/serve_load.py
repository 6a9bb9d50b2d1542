"""Throughput, latency and memory of `serve` under load on loopback, with and without batching.

It starts its own server, mixes in bad uploads, and exits with 1 on any wrong reply.
"""

import collections
import contextlib
import http.client
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    flag_parser,
    metric,
    publish_report,
    read_clips,
    run_command,
    running_server,
)

from deepspeech_tf.text.settings import TextConfig

_BOUNDARY = "3f1c9a7e5b2d48c6a0e7"
_UPLOAD_MEGABYTES = 2
_BAD_SHARE = 0.1
_ROUNDS = 5


@dataclass(frozen=True)
class Case:
    """A request's body, and the reply that it must get."""

    body: bytes
    status: int
    text: str | None = None
    audio_seconds: float = 0


def form(audio: bytes, name: str = "file") -> bytes:
    head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"; filename="a"\r\n\r\n'
    return head.encode() + audio + f"\r\n--{_BOUNDARY}--\r\n".encode()


def make_cases(export_dir: str, files: str) -> tuple[list[Case], list[Case]]:
    clips = read_clips(files, TextConfig())
    paths = [clip.audio for clip in clips]
    run = run_command("transcribe", f"--export_dir={export_dir}", "--output_format=jsonl", *paths)
    good = [
        Case(form(Path(clip.audio).read_bytes()), 200, json.loads(line)["text"], clip.duration)
        for clip, line in zip(clips, run.stdout.splitlines(), strict=True)
    ]
    audio = Path(paths[0]).read_bytes()
    bad = [form(b""), form(b"not audio" * 500), form(audio[:20]), form(audio, "other"), b"no form"]
    too_large = Case(form(bytes(_UPLOAD_MEGABYTES << 20)), 413)
    return good, [*(Case(body, 400) for body in bad), too_large]


def client(port: int, cases: list[Case], deadline: float) -> list[tuple[Case, int, bool, float]]:
    """Each case sent in time, with its status, whether its reply was right, and its latency."""
    results = []
    headers = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as connection:
        for case in cases:
            if (started := time.perf_counter()) > deadline:
                break
            connection.request("POST", "/v1/audio/transcriptions", case.body, headers)
            reply = connection.getresponse()
            is_right = (reply.status, json.load(reply).get("text")) == (case.status, case.text)
            results.append((case, reply.status, is_right, time.perf_counter() - started))
    return results


def measure(port: int, good: list[Case], bad: list[Case], flags: Any) -> dict[str, Any]:
    random = np.random.default_rng(0)

    def drawn() -> Case:
        cases = bad if random.random() < _BAD_SHARE else good
        return cases[random.integers(len(cases))]

    results, megabytes = [], []
    each = max(1, flags.requests // _ROUNDS // flags.clients)
    started = time.perf_counter()
    deadline = started + flags.max_seconds
    with ThreadPoolExecutor(flags.clients) as pool:
        for _ in range(_ROUNDS):
            plans = [[drawn() for _ in range(each)] for _ in range(flags.clients)]
            for done in pool.map(lambda plan: client(port, plan, deadline), plans):
                results += done
            megabytes.append(round(metric(port, "process_resident_memory_bytes") / 2**20))
    seconds = time.perf_counter() - started
    latencies = [latency * 1000 for _, status, _, latency in results if status == 200]
    batches = metric(port, "deepspeech_batch_clips_count")
    return {
        "statuses": dict(collections.Counter(status for _, status, _, _ in results)),
        "wrong_replies": sum(not is_right for _, _, is_right, _ in results),
        "transcripts_per_second": round(len(latencies) / seconds, 1),
        "times_real_time": round(sum(case.audio_seconds for case, *_ in results) / seconds),
        "latency_ms": {f"p{p}": round(np.percentile(latencies, p)) for p in (50, 95, 99)},
        "mean_batch": round(metric(port, "deepspeech_batch_clips_sum") / batches, 1),
        "megabytes_after_each_fifth": megabytes,
    }


def main() -> None:
    parser = flag_parser(__doc__)
    parser.add_argument("--clients", type=int, default=32, choices=range(1, 65), metavar="1-64")
    parser.add_argument("--requests", type=int, default=3200, help="For each of the two servers.")
    parser.add_argument("--max_seconds", type=float, default=120, help="For each of the two.")
    flags = parser.parse_args()
    good, bad = make_cases(flags.export_dir, flags.files)
    report, limit = {}, f"--max_upload_megabytes={_UPLOAD_MEGABYTES}"
    for name, server_flags in {"batched": [], "unbatched": ["--batch_size=1"]}.items():
        with running_server(f"--export_dir={flags.export_dir}", limit, *server_flags) as port:
            report[name] = measure(port, good, bad, flags)
    publish_report(report, flags.report_file)
    sys.exit(any(figures["wrong_replies"] for figures in report.values()))


if __name__ == "__main__":
    main()
