"""Time and peak memory of `train` at ten times the corpus, the clip length and the steps.

Each case is a real run of the default model, in a process of its own, on clips of noise.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from inference_setup import publish_report, run_command

# name: (rows, about how many seconds each lasts, epochs)
CASES = {
    "base": (320, 2, 1),
    "ten_times_the_corpus": (3200, 2, 1),
    "ten_times_the_clip_length": (320, 20, 1),
    "ten_times_the_steps": (320, 2, 10),
    "forty_times_the_steps": (320, 2, 40),
}


def write_corpus(folder: Path, rows: int, seconds: float) -> Path:
    random, lines = np.random.default_rng(0), ["wav_filename,transcript"]
    for number, share in enumerate(np.linspace(0.7, 1.3, 40)):
        noise = random.normal(0, 0.1, int(16000 * seconds * share))
        soundfile.write(folder / f"{number}.wav", noise, 16000)
    for row in range(rows):
        lines.append(f"{row % 40}.wav,{''.join(random.choice(list('abcdefgh'), int(7 * seconds)))}")
    (folder / "train.csv").write_text("\n".join(lines))
    return folder / "train.csv"


def measure(rows: int, seconds: float, epochs: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = write_corpus(folder, rows, seconds)
        flags = (f"--train_files={corpus}", f"--checkpoint_dir={folder}/run", f"--epochs={epochs}")
        run = run_command("train", *flags)
        last = json.loads((folder / "run/metrics.jsonl").read_text().splitlines()[-1])
    return {
        "seconds": run.seconds,
        "peak_megabytes": run.peak_megabytes,
        "audio_seconds_per_second": last["audio_seconds_per_second"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report_file", help="also write the figures here as JSON")
    arguments = parser.parse_args()
    publish_report({name: measure(*case) for name, case in CASES.items()}, arguments.report_file)


if __name__ == "__main__":
    main()
