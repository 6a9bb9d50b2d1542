"""The host's time for each step of `train` on eight logical replicas, beside another checkout's.

It is the CPU time of the thread that drives the loop, which is what fast devices wait for. The
model has the default one's variables, but narrow, and the clips are noise.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from growth import write_corpus
from inference_setup import publish_report

FLAGS = ["--cpu_replicas=8", "--batch_size=32", "--n_hidden=8", "--conv_channels=8"]
FLAGS += ["--conv_strides=2,2", "--max_steps=100000", "--sample_steps=0", "--checkpoint_secs=9999"]
_STEPS_A_LINE = 10


def milliseconds_a_step(checkout: Path, corpus: Path, steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "deepspeech_tf.cli.train", *FLAGS]
        command += [f"--train_files={corpus}", f"--checkpoint_dir={folder}"]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        run = subprocess.Popen(command, cwd=checkout, env=environment, stderr=subprocess.DEVNULL)
        metrics, main_thread = Path(folder, "metrics.jsonl"), f"/proc/{run.pid}/task/{run.pid}"

        def at_line(count: int) -> int:
            while not metrics.exists() or metrics.read_bytes().count(b"\n") < count:
                if run.poll() is not None:
                    raise SystemExit(f"This failed in {checkout}: {' '.join(command)}")
                time.sleep(0.01)
            return int(Path(main_thread, "schedstat").read_text().split()[0])

        try:
            return (-at_line(2) + at_line(2 + steps // _STEPS_A_LINE)) / 1e6 / steps
        finally:
            run.kill()
            run.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, required=True, help="The other checkout.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--report_file", help="Also write the figures here, as JSON.")
    flags = parser.parse_args()
    checkouts = {"ours": Path(__file__).parents[1].resolve(), "baseline": flags.baseline.resolve()}
    times: dict[str, list[float]] = {name: [] for name in checkouts}
    with tempfile.TemporaryDirectory() as folder:
        corpus = write_corpus(Path(folder), 320, 0.5)
        for name in [*checkouts] * flags.rounds:
            times[name].append(milliseconds_a_step(checkouts[name], corpus, flags.steps))
    report = {f"{name}_milliseconds": statistics.median(each) for name, each in times.items()}
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
