"""Time and memory to read, screen and plan large manifests, and the speed of `check`.

The manifests are synthetic: segments of long silent recordings, with random words. They are
screened as on a restart, with durations from the cache, unless --decode is given.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import statistics
import string
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import soundfile
from harness import publish_report, run_command

from deepspeech_tf.checking.check import CheckConfig
from deepspeech_tf.data import measuring
from deepspeech_tf.data.corpus import read_rows, transcripts
from deepspeech_tf.data.plan import ByRows, plan_epoch
from deepspeech_tf.data.screening import screen_for_training
from deepspeech_tf.data.spelling import choose_spelling
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.storage.cache import Cache

RATE = 8000
ROWS_PER_RECORDING = 100
SECONDS_PER_ROW = 5
WORDS_PER_ROW = 15
BATCH_SIZE = 32


def write_manifest(folder: Path, rows: int) -> Path:
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_letters, k=rng.randint(2, 9))) for _ in range(5000)]
    silence = folder / "silence.wav"
    soundfile.write(silence, np.zeros(RATE * SECONDS_PER_ROW * ROWS_PER_RECORDING), RATE)
    manifest = folder / "train.json"
    with manifest.open("w") as file:
        for row in range(rows):
            recording, segment = divmod(row, ROWS_PER_RECORDING)
            audio = f"recording_of_a_long_meeting_{recording:08}.wav"
            if not segment:
                (folder / audio).symlink_to(silence)
            entry = {
                "audio_filepath": audio,
                "offset": segment * SECONDS_PER_ROW,
                "duration": round(rng.uniform(3, SECONDS_PER_ROW), 2),
                "text": " ".join(rng.choices(words, k=WORDS_PER_ROW)) + ".",
            }
            file.write(json.dumps(entry) + "\n")
    return manifest


def fill_cache(manifest: Path) -> None:
    """Store what a first run would measure, which here is what the manifest says."""
    clip = measuring.Clip(0, RATE, 1, 0, 0, bytes(12), False, bytes(8))
    with mock.patch.object(measuring, "measure", lambda row: clip._replace(seconds=row.duration)):
        screen_and_plan(manifest)


def screen_and_plan(manifest: Path) -> dict[str, Any]:
    started, cpu_started = time.perf_counter(), time.process_time()
    config = CheckConfig(files=manifest)
    corpora, cache = read_rows([manifest], config), Cache(manifest.parent / "cache")
    spelling = choose_spelling(config, transcripts(corpora))
    corpus = screen_for_training(corpora, config, DeepSpeech2Config(), spelling, cache)
    durations = np.array([row.duration for row in corpus.utterances])
    batches = plan_epoch(durations, seed=0, epoch=1, sizes=ByRows(len(durations), BATCH_SIZE))
    return {
        "rows": corpus.rows_read,
        "planned": sum(map(len, batches)),
        "seconds": round(time.perf_counter() - started, 2),
        "cpu_seconds": round(time.process_time() - cpu_started, 2),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def measure_manifest(rows: int, decode: bool) -> dict[str, Any]:
    # Each step has a process of its own, so that peak memory is that step's alone.
    processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, processes:
        manifest = write_manifest(Path(folder), rows)
        if not decode:
            processes.apply(fill_cache, [manifest])
        return processes.apply(screen_and_plan, [manifest])


def write_noise_corpus(folder: Path, suffix: str, rate: int, clips: int) -> Path:
    """Clips of 10 s beside their transcripts, all with the same content."""
    folder.mkdir()
    noise = np.random.default_rng(0).normal(0, 0.05, 10 * rate)
    soundfile.write(folder / f"0{suffix}", noise, rate)
    for index in range(clips):
        if index:
            os.link(folder / f"0{suffix}", folder / f"{index}{suffix}")
        (folder / f"{index}.txt").write_text("the words that this clip is said to hold")
    return folder


def measure_check(files: object) -> dict[str, Any]:
    """The whole command, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        run = run_command("check", f"--files={files}", f"--report_file={report}")
        hours = json.loads(report.read_text())["hours"]
    return {
        "hours": round(hours, 2),
        "seconds": round(run.seconds, 2),
        "hours_per_minute": round(hours / run.seconds * 60, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="Compared with a tenth of it.")
    parser.add_argument("--decode", action="store_true", help="Start with no cache.")
    parser.add_argument("--clips", type=int, default=1000, help="Per format, to time `check`.")
    parser.add_argument("--files", help="A real corpus to time `check` on as well.")
    parser.add_argument("--report_file", help="Also write the figures here, as JSON.")
    flags = parser.parse_args()
    # The small runs stand on both sides of the large one, so that drift treats them alike.
    sizes = [flags.rows // 10] * 2 + [flags.rows] + [flags.rows // 10] * 2
    smalls = [measure_manifest(rows, flags.decode) for rows in sizes]
    large = smalls.pop(2)
    small = {name: statistics.median(run[name] for run in smalls) for name in large}
    checks = {flags.files: measure_check(flags.files)} if flags.files else {}
    with tempfile.TemporaryDirectory() as folder:
        for suffix, rate in ((".wav", 16000), (".flac", 16000), (".mp3", 48000)):
            name = f"synthetic_{suffix[1:]}_{rate}"
            corpus = write_noise_corpus(Path(folder, name), suffix, rate, flags.clips)
            checks[name] = measure_check(corpus)
    report = {
        "decoded": flags.decode,
        "manifests": [small, large],
        "time_ratio": round(large["seconds"] / small["seconds"], 1),
        "cpu_time_ratio": round(large["cpu_seconds"] / small["cpu_seconds"], 1),
        "check": checks,
    }
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
