"""Steps to a dev WER on a changed alphabet: from another run's weights, and from scratch.

The corpora are respelt so that some symbols are new, some are gone, and every id moves. Flags
that are not listed here go to `train`'s parser; they must include --init_from and --dev_files.
"""

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path

from inference_setup import publish_report

from deepspeech_tf import TrainConfig, train
from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.data.screening import screen_for_scoring

RESPELLING = str.maketrans({"e": "é", "o": "ø", "s": "š", "x": "ks"})


def respelt(files: tuple[str, ...], config: TrainConfig, manifest: Path) -> tuple[str]:
    with manifest.open("w") as file:
        for row in screen_for_scoring(files, config, config).utterances:
            span = {
                "audio_filepath": row.audio,
                "offset": row.offset or 0,
                "duration": row.duration,
            }
            print(json.dumps(span | {"text": row.text.translate(RESPELLING)}), file=file)
    return (str(manifest),)


def steps_to_reach(wer: float, config: TrainConfig) -> int | None:
    train(config)
    lines = Path(config.checkpoint_dir, "metrics.jsonl").read_text().splitlines()
    return next((r["step"] for r in map(json.loads, lines) if r.get("dev_wer", 9) <= wer), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--wer", type=float, default=0.6, help="the dev WER to reach")
    parser.add_argument("--report_file", help="also write the figures here as JSON")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        config, _ = COMMAND.parse([*flags, f"--checkpoint_dir={name}/tuned"])
        config = dataclasses.replace(
            config,
            train_files=respelt(config.train_files, config, Path(name, "train.jsonl")),
            dev_files=respelt(config.dev_files, config, Path(name, "dev.jsonl")),
        )
        scratch = dataclasses.replace(config, init_from=None, checkpoint_dir=f"{name}/scratch")
        runs = {"fine_tuned": config, "from_scratch": scratch}
        report = {key: steps_to_reach(arguments.wer, run) for key, run in runs.items()}
    publish_report(report, arguments.report_file)


if __name__ == "__main__":
    main()
