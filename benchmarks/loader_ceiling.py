"""How much audio the loader could deliver each second, if cores were no limit.

What cannot be spread over cores is the time under a process's GIL. This needs py-spy to sample it,
and the right to trace a process: ./run uv pip install py-spy
Flags that are not listed here go to `train`'s parser, as in --train_files=...
"""

import argparse
import itertools
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from inference_setup import publish_report

from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.loading.pipeline import distributed_batches, reading
from deepspeech_tf.loading.schedule import BatchSchedule
from deepspeech_tf.training.run_data import read_inputs
from deepspeech_tf.training.state import first_plan

HOST_CORES = 32
WARM_UP_STEPS = 20
SAMPLES_PER_SECOND = 200


def measure(flags: list[str], seconds: int, folder: str) -> dict[str, int]:
    given = ["--loader_processes=2", *flags, "--accumulation_steps=1", f"--checkpoint_dir={folder}"]
    config, _ = COMMAND.parse(given)
    inputs, workers = read_inputs(config, None, is_chief=False), Workers(Cluster(), config)
    plan = first_plan(inputs.train.utterances, config, config.speed_perturbation)
    timeline, stacks = BatchSchedule(inputs.train.utterances, plan), Path(folder, "stacks.txt")
    audio_per_step = timeline.durations.sum() / plan.steps_per_epoch
    sampler = f"py-spy record --gil --nonblocking --format=raw --rate={SAMPLES_PER_SECOND}".split()
    sampler += [f"--pid={os.getpid()}", f"--duration={seconds}", f"--output={stacks}"]

    def per_gil_second(processes: int) -> int:
        dataset = distributed_batches(
            workers.strategy,
            inputs.train,
            lambda audio, lengths: (audio, lengths),  # Features take no GIL.
            timeline.rows_at,
            range(1, 10**9),
            timeline.sizes.fixed_rows,
            processes=processes,
        )
        with reading(dataset) as batches:
            sum(1 for _ in itertools.islice(batches, WARM_UP_STEPS))
            # A thread that is kept waiting for a core would seem to hold the GIL for longer.
            for process in multiprocessing.active_children():
                os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
            started = time.perf_counter()
            with subprocess.Popen(sampler, stdout=subprocess.PIPE, text=True) as spy:
                steps = 0
                # Asking after the sampler at every step would itself count as time under the GIL.
                while time.perf_counter() < started + seconds or spy.poll() is None:
                    next(batches)
                    steps += 1
                rate = steps * audio_per_step / (time.perf_counter() - started)
                # A sample that could not be read counts as one under the GIL.
                (counts,) = re.findall(r"Samples: (\d+) Errors: (\d+)", spy.communicate()[0])
        held = sum(map(int, counts))
        return round(rate / (held / (SAMPLES_PER_SECOND * seconds)))

    loading, receiving = per_gil_second(0), per_gil_second(config.loader_processes)
    return {
        "loading_audio_seconds_per_gil_second": loading,
        "receiving_audio_seconds_per_gil_second": receiving,
        "ceiling_audio_seconds_per_second": min(HOST_CORES * loading, receiving),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=int, default=30, help="how long each way is sampled")
    parser.add_argument("--report_file", help="also write the figures here as JSON")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        publish_report(measure(flags, arguments.seconds, folder), arguments.report_file)


if __name__ == "__main__":
    main()
