"""One whole training step from ready features, beside PyTorch and stock Keras.

Needs PyTorch, which the project does not install: ./run uv pip install torch torchaudio
With several GPUs it also reports how our step scales from one to all of them. For another
count, run it again with CUDA_VISIBLE_DEVICES.
"""

import argparse
import ctypes
import dataclasses
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
from harness import median_seconds

from deepspeech_tf import TrainConfig
from deepspeech_tf.cli.train import COMMAND
from deepspeech_tf.cluster.devices import visible_devices
from deepspeech_tf.data.plan import ByRows, plan_epoch
from deepspeech_tf.doctor.steps import ALPHABET, SyntheticStep, random_batch
from deepspeech_tf.loading.batches import Batch
from deepspeech_tf.startup import keep_freed_memory
from deepspeech_tf.storage.tables import write_json

# isort: split
# These come after the package, which sets TensorFlow up as `train` does.
import tensorflow as tf
import torch
from baselines.with_keras import KerasTrainer
from baselines.with_pytorch import DEVICE, Model, PyTorchTrainer

# Seconds at every tenth percentile of AN4's training set.
AN4_DECILES = (0.7, 1.1, 1.7, 2.0, 2.3, 2.5, 2.9, 3.2, 3.7, 4.3, 6.4)
BATCH_SIZE = 16
MODELS = {
    "default": ([], 9),
    "ds2_small": (["--flagfile=ds2_small"], 3),
    "conformer_small": (["--flagfile=conformer_small", "--extra_heads=", "--ema_decay=0"], 5),
}
# About 100 seconds a batch, as `conformer_small` fills them, at LibriSpeech's lengths.
CONFORMER_SECONDS = [np.linspace(0.95 * longest, longest, 8) for longest in (8, 13, 16)]


def keep_all_freed_memory() -> None:
    """Packed sequences allocate so much that page faults would take most of their time."""
    keep_freed_memory()
    libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4
    if hasattr(libc, "mallopt"):
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def an4_batches(config: TrainConfig) -> list[Batch]:
    """The short, middle and long thirds of a real epoch's batches, each by its median."""
    seconds = np.quantile(AN4_DECILES, np.linspace(0, 1, 55 * BATCH_SIZE))
    sizes = ByRows(len(seconds), BATCH_SIZE)
    batches = sorted((seconds[batch] for batch in plan_epoch(seconds, 1, 1, sizes)), key=sum)
    return [random_batch(config, batches[len(batches) * sixth // 6]) for sixth in (1, 3, 5)]


def each_batch(step: Callable[[int], object], count: int) -> Callable[[], object]:
    return lambda: [step(batch) for batch in range(count)]


def product_flops(config: TrainConfig, synthetic: SyntheticStep, batches: list[Batch]) -> float:
    """Mean operations per step in products and convolutions, on real frames, both ways."""
    frames = np.concatenate([batch.lengths for batch in batches])
    frequencies = config.feature_size if config.convolutions[0].frequency_kernel else 1
    sizes = {
        n: v.shape.num_elements()
        for n, v in synthetic.training_model.variables.trainable.items()
        if "kernel" in n
    }
    total = 0
    for number, shape in enumerate(config.convolutions, 1):
        frames, frequencies = (
            -(-frames // shape.time_stride),
            -(-frequencies // shape.frequency_stride),
        )
        passes = 2 if number == 1 else 3  # The features need no gradient.
        total += 2 * passes * sizes.pop(f"conv_{number}/kernel") * frequencies * int(frames.sum())
    return (total + 6 * sum(sizes.values()) * int(frames.sum())) / len(batches)


def product_rate() -> float:
    """Operations per second in a large matrix product, by the faster library."""
    size = 2048
    ours, theirs = tf.random.normal([size, size]), torch.randn(size, size, device=DEVICE)
    products = {
        "tf": lambda: float((ours @ ours)[0, 0]),
        "torch": lambda: float((theirs @ theirs)[0, 0]),
    }
    return 2 * size**3 / min(median_seconds(products, 7).values())


def compare(name: str, config: TrainConfig, rounds: int, devices: list[str]) -> dict[str, float]:
    batches, classes = an4_batches(config), ALPHABET.num_classes
    ours = SyntheticStep(config, devices[:1], batches)
    others = {
        "pytorch_packed": PyTorchTrainer(config, Model(config, classes, True), classes, batches),
        "pytorch_fused": PyTorchTrainer(config, Model(config, classes, False), classes, batches),
        "keras": KerasTrainer(config, classes, batches),
    }
    parameters = parameter_count(ours)
    if any(other.parameters != parameters for other in others.values()):
        raise SystemExit(f"The {name} models differ in their parameter counts.")
    steps = {
        key: each_batch(each.step, len(batches)) for key, each in {"ours": ours, **others}.items()
    }
    seconds = {key: total / len(batches) for key, total in median_seconds(steps, rounds).items()}

    print(f"{name}: {parameters:,} parameters")
    print_times(seconds)
    reached, rate = product_flops(config, ours, batches) / seconds["ours"], product_rate()
    print(f"  products: {reached / 1e9:.0f} of {rate / 1e9:.0f} GFLOP/s, {reached / rate:.0%}")
    # Only one group of GPUs can reduce in a process: a second, of another size, would collide.
    if (count := len(devices)) > 1:
        several = each_batch(SyntheticStep(config, devices, batches).step, len(batches))
        pair = median_seconds({"one": steps["ours"], "several": several}, rounds)
        print(f"  {count} GPUs: {count * pair['one'] / pair['several']:.2f}x the throughput of one")
    return seconds


def compare_conformers(
    name: str, config: TrainConfig, rounds: int, devices: list[str]
) -> dict[str, float]:
    """Each in float32 and in 16 bits. "ours" and "torchaudio" are the faster of the two."""
    from baselines.with_torchaudio import torchaudio_trainer

    batches = [random_batch(config, seconds) for seconds in CONFORMER_SECONDS]
    config, steps = dataclasses.replace(config, batch_seconds=None), {}
    for precision, dtype in {"float32": torch.float32, "mixed_bfloat16": torch.bfloat16}.items():
        ours = SyntheticStep(dataclasses.replace(config, precision=precision), devices[:1], batches)
        theirs = torchaudio_trainer(config, ALPHABET.num_classes, batches, dtype)
        steps[f"ours_{precision}"] = each_batch(ours.step, len(batches))
        steps[f"torchaudio_{precision}"] = each_batch(theirs.step, len(batches))
    print(f"{name}: {parameter_count(ours):,} parameters, and {theirs.parameters:,} in torchaudio")
    seconds = {key: total / len(batches) for key, total in median_seconds(steps, rounds).items()}
    for whose in ("ours", "torchaudio"):
        seconds[whose] = min(value for key, value in seconds.items() if key.startswith(whose))
    print_times(seconds)
    return seconds


def parameter_count(synthetic: SyntheticStep) -> int:
    return sum(
        v.shape.num_elements() for v in synthetic.training_model.variables.trainable.values()
    )


def print_times(seconds: dict[str, float]) -> None:
    for key, value in seconds.items():
        ratio = value / seconds["ours"]
        print(f"  {key:<26} {1000 * value:7.1f} ms   ours is {ratio:.2f}x as fast")


def measure(name: str, config: TrainConfig, rounds: int) -> dict[str, float]:
    keep_all_freed_memory()
    way = compare_conformers if config.encoder == "conformer" else compare
    return way(name, config, rounds, visible_devices())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report_file", help="write the median seconds here as JSON")
    parser.add_argument("--models", default=",".join(MODELS), help="default: %(default)s")
    arguments = parser.parse_args()
    report = {}
    for name in arguments.models.split(","):
        flags, rounds = MODELS[name]
        config, _ = COMMAND.parse([*flags, "--train_files=none", "--checkpoint_dir=none"])
        # `train` chooses oneDNN for a whole process, so each model gets one of its own.
        chosen = {"TF_ENABLE_ONEDNN_OPTS": "1"} if config.wants_onednn else {}
        with (
            mock.patch.dict(os.environ, chosen | os.environ),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            report[name] = process.submit(measure, name, config, rounds).result()
    if arguments.report_file:
        write_json(arguments.report_file, report)


if __name__ == "__main__":
    main()
