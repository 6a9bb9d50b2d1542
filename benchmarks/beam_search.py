"""Beam search with a language model, and the tuning of its weights, beside another checkout's.

Both decode the same output of a model with an alphabet, on one core, each time from a fresh start.
"""

import argparse
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from deepspeech_tf.evaluation.acoustic_models import BestCheckpoint
from inference_setup import publish_report, read_clips

from deepspeech_tf.cli.parsing import parse
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.evaluation.evaluate import listen
from deepspeech_tf.evaluation.settings import ScoringConfig

HERE = Path(__file__).parent.resolve()


def write_case(path: Path, checkpoint_dir: str, files: str, config: DecoderConfig) -> None:
    model = BestCheckpoint(ScoringConfig(checkpoint_dir=checkpoint_dir))
    spec = model.spec
    clips = read_clips(files, spec.text)
    heard = sorted(listen(model, clips), key=lambda each: each[0])
    pairs = [(log_probs, clips[index].text) for index, log_probs, _ in heard]
    names = ("lm_path", "lm_alpha", "lm_beta", "beam_width")
    weights = {name: getattr(config, name) for name in names}
    case = spec.alphabet.symbols, spec.model.frame_seconds, weights, pairs
    path.write_bytes(pickle.dumps(case))


def run_in(checkout: Path, case: Path, task: str) -> dict[str, float]:
    command = [sys.executable, str(HERE / "baselines/decoder_of_checkout.py"), str(case), task]
    environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    report: dict[str, float] = json.loads(subprocess.check_output(command, env=environment))
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Decoder flags must follow.")
    parser.add_argument("--checkpoint_dir", required=True)
    parser.add_argument("--files", required=True)
    parser.add_argument("--baseline", type=Path, required=True, help="The other checkout.")
    parser.add_argument("--rounds", type=int, default=5, help="Of decoding. Tuning is timed once.")
    parser.add_argument("--report_file", help="Also write the figures here, as JSON.")
    flags, decoder_flags = parser.parse_known_args()
    checkouts = {"ours": HERE.parent, "baseline": flags.baseline.resolve()}
    with tempfile.TemporaryDirectory() as folder:
        case, config = Path(folder, "case"), parse(DecoderConfig, decoder_flags)[0]
        write_case(case, flags.checkpoint_dir, flags.files, config)
        rounds = [
            {name: run_in(checkout, case, "decode") for name, checkout in checkouts.items()}
            for _ in range(flags.rounds)
        ]
        report = {
            name: {
                "times_real_time": statistics.median(r[name]["times_real_time"] for r in rounds),
                "wer": rounds[0][name]["wer"],
                "tuning": run_in(checkout, case, "tune"),
            }
            for name, checkout in checkouts.items()
        }
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
