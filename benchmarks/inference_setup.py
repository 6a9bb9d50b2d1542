"""What the benchmarks of `transcribe` and `serve` share: flags, clips, commands and the report."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

from deepspeech_tf.data.screening import screen_for_scoring
from deepspeech_tf.data.settings import ReadingConfig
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
    return screen_for_scoring(files.split(","), ReadingConfig(), text).utterances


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
