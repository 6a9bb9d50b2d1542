"""Two tuning steps and w2v-BERT's frozen pass, beside transformers.

Needs what the project does not install: ./run uv pip install torch transformers
Both sides get the same random weights, audio and threads. Nothing is downloaded.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from harness import median_seconds

# As the commands do for a pretrained encoder.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


from deepspeech_tf import TrainConfig
from deepspeech_tf.doctor.steps import ALPHABET, SyntheticStep
from deepspeech_tf.encoders import EncoderFlags
from deepspeech_tf.encoders.pretrained.network import build_transformer
from deepspeech_tf.encoders.pretrained.published import open_pretrained
from deepspeech_tf.encoders.pretrained.transformer import TransformerEncoder
from deepspeech_tf.loading import batches
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.parallel import map_ahead
from deepspeech_tf.storage.tables import write_json
from deepspeech_tf.training.resolver import choose_encoder

# isort: split
# These come after the package, which sets TensorFlow up as `train` does.
import tensorflow as tf
import torch
import transformers
from baselines.with_transformers import FrozenPeer, TuningPeer, random_model

FROZEN = "w2v_bert_frozen"
# The seconds of each clip in each batch. A sixth of a batch is padding.
BATCHES = {
    "whisper_tiny": [(3.1, 3.8, 4.4, 5.0), (6.4, 7.5, 8.6, 9.6)],
    "wav2vec2_base": [(2.6, 3.9), (5.2, 7.7)],
    FROZEN: [(3.3, 3.9, 4.4, 5.0), (6.6, 9.8)],
}
CLASSES, LABELS_PER_SECOND, DROPOUT_RATE, LEARNING_RATE = ALPHABET.num_classes, 12, 0.1, 5e-5


class Batch(NamedTuple):
    features: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray
    frames: np.ndarray
    label_lengths: np.ndarray


def random_batch(encoder: TransformerEncoder, seconds: tuple[float, ...]) -> Batch:
    random, model = np.random.default_rng(0), encoder.architecture
    samples = (np.array(seconds) * model.sample_rate).astype(np.int32)
    audio = random.normal(0, 0.1, (len(seconds), samples.max())).astype(np.float32)
    audio *= np.arange(samples.max()) < samples[:, None]
    features, lengths = encoder.front_end(tf.constant(audio), tf.constant(samples))
    counts = (np.array(seconds) * LABELS_PER_SECOND).astype(np.int32)
    labels = random.integers(CLASSES - 1, size=(len(seconds), counts.max()), dtype=np.int32)
    frames = np.array([model.output_frames(count) for count in samples], np.int32)
    return Batch(features.numpy(), lengths.numpy(), labels, frames, counts)


def frozen_pass(folder: str) -> Callable[[], object]:
    """The product's own, which starts from audio and on a CPU multiplies in int8."""
    pretrained = open_pretrained(folder)
    depth = pretrained.architecture.layers
    model = choose_encoder(EncoderFlags(pretrained=folder, pretrained_layers=(depth,)))
    encoder, random = (
        FrozenEncoder(model, dict(pretrained.weights(depth))),
        np.random.default_rng(0),
    )
    lengths = [round(16000 * seconds) for batch in BATCHES[FROZEN] for seconds in batch]
    clips = [[random.normal(0, 0.1, length).astype(np.float32)] for length in lengths]
    return lambda: [*map_ahead(encoder, clips, len(clips))]


def our_tuning_step(folder: str, cases: list[Batch], precision: str) -> Callable[[], object]:
    """`train`'s own step, with a linear head and the peer's clipping and AdamW."""
    config = TrainConfig(
        train_files=("none",),
        checkpoint_dir="none",
        pretrained=folder,
        tune_encoder=True,
        pretrained_head="linear",
        precision=precision,
        dropout_rate=DROPOUT_RATE,
        encoder_dropout_rate=DROPOUT_RATE,
        learning_rate=LEARNING_RATE,
        weight_decay=0.01,
        max_grad_norm=1,
    )
    synthetic = SyntheticStep(config, ["/CPU:0"], [as_loaded(batch) for batch in cases])
    pretrained, variables = open_pretrained(folder), synthetic.training_model.variables
    for name, array in pretrained.weights(pretrained.architecture.layers).items():
        (variables.weights | variables.frozen)[name].assign(array)
    return lambda: [synthetic.step(number) for number in range(len(cases))]


def as_loaded(batch: Batch) -> batches.Batch:
    """Each clip is one window of the encoder."""
    ones = np.ones(len(batch.lengths), np.float32)
    labels = {"characters": batches.Labels(batch.labels, batch.label_lengths)}
    positions = np.arange(len(ones), dtype=np.int32)
    windows = batch.features[:, None], batch.lengths[:, None]
    return batches.Batch(*windows, labels, ones, positions, 0 * ones)


def contenders(name: str, is_bfloat16: bool) -> dict[str, Callable[[], object]]:
    """Each runs all of the case's batches."""
    model = random_model(name, DROPOUT_RATE)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        encoder = build_transformer(open_pretrained(folder).architecture, 1)  # For its front end.
        cases = [random_batch(encoder, seconds) for seconds in BATCHES[name]]
        if name == FROZEN:
            frozen = FrozenPeer(model, is_bfloat16)
            return {
                "ours": frozen_pass(folder),
                "transformers": lambda: [frozen(*batch[:2]) for batch in cases],
            }
        tuning = TuningPeer(model, is_bfloat16, CLASSES, LEARNING_RATE)
        return {
            "ours": our_tuning_step(folder, cases, "mixed_bfloat16" if is_bfloat16 else "float32"),
            "transformers": lambda: [tuning(*batch[:2], batch[2:]) for batch in cases],
        }


def main() -> None:
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report_file", help="write the median seconds a batch here as JSON")
    parser.add_argument("--models", default=",".join(BATCHES), help="default: %(default)s")
    parser.add_argument(
        "--precision",
        choices=["float32", "bfloat16"],
        default="bfloat16" if has_bfloat16 else "float32",
        help="default on this processor: %(default)s",
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(arguments.threads)
    tf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    tf.config.threading.set_inter_op_parallelism_threads(arguments.threads)

    print(f"{arguments.precision}, {arguments.threads} threads")
    report = {}
    for name in arguments.models.split(","):
        totals = median_seconds(
            contenders(name, arguments.precision == "bfloat16"), arguments.rounds
        )
        report[name] = {side: total / len(BATCHES[name]) for side, total in totals.items()}
        ours, theirs = report[name].values()
        print(f"{name}: {ours:.3f} s against {theirs:.3f} s, {theirs / ours:.2f}x as fast")
    if arguments.report_file:
        write_json(arguments.report_file, report)


if __name__ == "__main__":
    main()
