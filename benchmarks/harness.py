"""What the benchmarks share: flags, clips, commands, a server, timing and the report."""

import argparse
import contextlib
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from deepspeech_tf.data.corpus import read_rows
from deepspeech_tf.data.screening import screen
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.storage.tables import write_json
from deepspeech_tf.text.settings import TextConfig


@dataclass(frozen=True)
class Run:
    stdout: str
    seconds: float
    peak_megabytes: float


def flag_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--export_dir", required=True)
    parser.add_argument("--files", required=True, help="A corpus with one clip in each file.")
    parser.add_argument("--report_file", help="Also write the figures here, as JSON.")
    return parser


def read_clips(files: str, text: TextConfig) -> list[Utterance]:
    config = TranscriptConfig()
    return screen(read_rows(files.split(","), config), config, text).utterances


def command_line(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"deepspeech_tf.cli.{name}", *map(str, arguments)]


def run_command(name: str, *arguments: object) -> Run:
    """Run a command in a process of its own, as a user would."""
    with tempfile.TemporaryFile("w+") as stdout:
        started = time.perf_counter()
        process = subprocess.Popen(command_line(name, *arguments), stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        output = stdout.read()
    if not output:
        sys.exit(f"{name} gave nothing, and exit status {process.returncode}.")
    return Run(output, seconds, usage.ru_maxrss / 1024)


def publish_report(report: dict[str, Any], report_file: str | None) -> None:
    print(json.dumps(report, indent=2))
    if report_file:
        write_json(report_file, report)


def median_seconds(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Time them in turns, so that a noisy machine treats them alike. One round is untimed."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            time.sleep(0.05)  # Lets the last one's threads stop spinning.
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


@contextlib.contextmanager
def running_server(*flags: str) -> Iterator[int]:
    command = command_line("serve", "--host=127.0.0.1", "--port=0", *flags)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            ready = next(
                filter(None, (re.search(r"Ready.*:(\d+)/", x) for x in server.stderr)), None
            )
            if not ready:
                sys.exit("The server did not start.")
            ThreadPoolExecutor(1).submit(sys.stderr.writelines, server.stderr)
            yield int(ready[1])
        finally:
            server.terminate()
            server.wait(60)


def metric(port: int, name: str) -> float:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    return float(re.search(rf"^{name} (\S+)", page, re.MULTILINE)[1])
