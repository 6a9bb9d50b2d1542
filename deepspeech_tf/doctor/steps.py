"""Whole training steps on noise: those of every encoder beside the CPU's, and their speed."""

import collections
import dataclasses
import functools
import math
import string
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.doctor.kernels import WRONG_RESULT_CURE, dirty_memory
from deepspeech_tf.doctor.machine import Finding
from deepspeech_tf.encoders import FAMILIES, OWN_ENCODERS, build_model
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.loading.batches import Batch, Labels, stack
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.model.encoder_config import EncoderConfig, Provenance
from deepspeech_tf.model.settings import FeatureConfig
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.resolver import choose_encoder
from deepspeech_tf.training.settings import TrainConfig
from deepspeech_tf.training.training_model import TrainingModel
from deepspeech_tf.training.update.step import TRIAL, StepReport

ALPHABET = Alphabet(tuple(" " + string.ascii_lowercase))
_LABELS_PER_SECOND = 7
# Of a layer's gradient or states, by their norm. Recent GPUs multiply float32 with no more bits of
# mantissa than float16 has. Rounding flips some ReLUs, which moves a convolution's gradient by up
# to a third of these. A wrong kernel gives a difference near 1, or NaN.
_TOLERANCES = {"float32": 0.15, "mixed_float16": 0.15, "mixed_bfloat16": 0.3}
PRECISIONS = tuple(_TOLERANCES)
_CLIP_SECONDS, _SPARE_STEPS = (0.9, 0.6, 0.3), 11
_TIGHT, _PADDED = 0, 1
# A run finds its own loss scale by skipping steps, and these must not overflow.
_LOSS_SCALE = 16.0


def random_batch(model: FeatureConfig, seconds: Sequence[float], seed: int = 0) -> Batch:
    """Noise for features and random labels, in rows of the given lengths."""
    random, rows = np.random.default_rng(seed), len(seconds)
    windows = (np.array(seconds) * 1000 / model.feature_win_step).astype(np.int32)
    features = random.standard_normal((rows, windows.max(), model.feature_size), np.float32)
    features *= (np.arange(windows.max()) < windows[:, None])[:, :, None]
    return _labelled(features, windows, seconds, seed)


def _labelled(
    features: np.ndarray, windows: np.ndarray, seconds: Sequence[float], seed: int = 0
) -> Batch:
    random, rows = np.random.default_rng(seed), len(seconds)
    lengths = np.ceil(np.array(seconds) * _LABELS_PER_SECOND).astype(np.int32)
    ids = random.integers(ALPHABET.blank, size=(rows, lengths.max()), dtype=np.int32)
    ones, positions = np.ones(rows, np.float32), np.arange(rows, dtype=np.int32)
    return Batch(features, windows, {"characters": Labels(ids, lengths)}, ones, positions, 0 * ones)


def _open_shape(array: np.ndarray) -> list[int | None]:
    """Past the rows, only the size of a feature vector is fixed."""
    return (
        [*[None] * (array.ndim - 2), array.shape[-1]]
        if array.ndim > 2
        else [None] * (array.ndim - 1)
    )


class SyntheticStep:
    """Each of `devices` gets the whole of each batch, so the global batch grows with them."""

    def __init__(
        self,
        config: TrainConfig,
        devices: Sequence[str],
        batches: Sequence[Batch],
        model: EncoderConfig | None = None,
    ) -> None:
        rows = len(batches[0].weights)
        self._config = config = dataclasses.replace(config, batch_size=rows * len(devices))
        strategy = mirrored_strategy(*devices)
        spec = ModelSpec(model or choose_encoder(config), TextConfig(), ALPHABET)
        self.training_model = TrainingModel(strategy, spec, config, on_gpu="GPU" in devices[0])

        # Time and label width are left open, as they are in a real run.
        signature = tf.nest.map_structure(
            lambda array: tf.TensorSpec([rows, *_open_shape(array)], array.dtype), batches[0]
        )
        copies = [batch for batch in batches for _ in devices]
        dataset = strategy.distribute_datasets_from_function(
            lambda _: tf.data.Dataset.from_generator(lambda: copies, output_signature=signature)
        )
        self._batches = list(dataset)
        self._step = self.training_model.train_step(dataset.element_spec)
        self._steps_done = 0

    def step(self, batch: int = 0) -> StepReport:
        self._steps_done += 1
        return self._step([self._batches[batch]], self._steps_done, self._config.learning_rate)

    def trial(self, batch: int = 0) -> StepReport:
        """A step that changes no weight."""
        return self._step([self._batches[batch]], TRIAL, self._config.learning_rate)


def training(devices: Sequence[str]) -> Finding:
    config = TrainConfig(train_files=("none",), checkpoint_dir="none", dropout_rate=0)
    seconds, steps = np.linspace(2.5, 3, 16).tolist(), 8
    synthetic = SyntheticStep(config, devices, [random_batch(config, seconds)])
    first, start = synthetic.step().losses["loss"], time.perf_counter()
    last = [synthetic.step() for _ in range(steps)][-1].losses["loss"]
    speed = steps * len(devices) * sum(seconds) / (time.perf_counter() - start)
    detail = f"loss {first:.1f} to {last:.1f}, {speed:,.0f} s of audio/s with the default model"
    return Finding(
        f"Training on {' '.join(devices)}", detail, "" if last < first else WRONG_RESULT_CURE
    )


def encoder_step(device: str, name: str, precision: str) -> Finding:
    """A small model's loss and gradients, with dropout, masks and padding past every row."""
    synthetic = _small_step(device, name, precision)
    dirty_memory(device)
    found = _by_layer(synthetic.trial(_PADDED))
    start = time.perf_counter()
    synthetic.trial(_PADDED)
    detail = f", {1000 * (time.perf_counter() - start):.0f} ms"
    finding = _closeness(f"{device} {name} step in {precision}", found, _on_cpu(name), precision)
    return dataclasses.replace(finding, detail=finding.detail + detail)


def frozen_pass(device: str, name: str) -> Finding:
    """A frozen encoder's states in float16, as a GPU computes them."""
    model, states = _small_encoder(name), {}
    clips = [*map(_noise, _CLIP_SECONDS)]
    weights = _random_weights(build_model(model, {"characters": 2}).named_weights())
    for where, precision in ((device, "float16"), ("/CPU:0", "float32")):
        dirty_memory(where)
        with tf.device(where):
            states[precision] = np.concatenate(
                FrozenEncoder(model, weights, precision).unmended(clips)
            )
    found, expected = ({"states": each} for each in states.values())
    return _closeness(f"{device} frozen {name} in float16", found, expected, "mixed_float16")


@functools.cache
def _on_cpu(name: str) -> dict[str, np.ndarray]:
    return _by_layer(_small_step("/CPU:0", name, "float32").trial(_TIGHT))


def _config(name: str, **settings: Any) -> TrainConfig:
    if name in FAMILIES:
        settings |= {"pretrained": name, "tune_encoder": True, "recompute_activations": True}
        settings |= {"encoder_dropout_rate": 0.1}
    else:
        settings |= {"encoder": name, OWN_ENCODERS[name].depth_flag: 2}
    return TrainConfig(train_files=("none",), checkpoint_dir="none", dropout_rate=0.1, **settings)


def _small_encoder(name: str) -> EncoderConfig:
    """A pretrained family is its usual member, made narrow, and needs no download."""
    if name not in FAMILIES:
        return choose_encoder(_config(name))
    sizes = {"width": 128, "layers": 2, "attention_heads": 2, "feed_forward_size": 256}
    architecture = dataclasses.replace(FAMILIES[name].from_hub({}, {}), **sizes)
    source = Provenance(name, name, "random", "none", None)
    return PretrainedEncoderConfig(source, architecture, (2,), None, is_tuned=True)


def _small_step(device: str, name: str, precision: str) -> SyntheticStep:
    model = _small_encoder(name)
    with tf.device("/CPU:0"):  # Where the data loader runs it.
        front_end = build_model(model, {"characters": 2}).encoder.front_end
        batches = [_masked_batch(model, front_end, spare) for spare in (0, _SPARE_STEPS)]
    config = _config(name, precision=precision, histogram_steps=1)
    synthetic = SyntheticStep(config, [device], batches, model)
    variables = synthetic.training_model.variables
    loaded = {
        n: v for n, v in (variables.frozen | variables.weights).items() if n in variables.pretrained
    }
    for weight, values in _random_weights(loaded).items():
        loaded[weight].assign(values)
    if variables.loss_scale is not None:
        variables.loss_scale.scale.assign(_LOSS_SCALE)
    return synthetic


def _random_weights(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    random, weights = np.random.default_rng(0), {}
    for name, variable in sorted(variables.items()):
        shape = tuple(variable.shape)
        spread = math.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.1
        weights[name] = random.normal(name.endswith("scale"), spread, shape).astype(np.float32)
    return weights


def _noise(seconds: float) -> np.ndarray:
    """Its loudness swells and fades, so that its frames differ."""
    samples = round(16000 * seconds)
    noise = np.random.default_rng(samples).normal(0, 0.1, samples)
    return (noise * np.sin(np.arange(samples) / 500)).astype(np.float32)


def _masked_batch(model: EncoderConfig, front_end: Callable[..., Any], spare_steps: int) -> Batch:
    clips, grid = [*map(_noise, _CLIP_SECONDS)], model.mask_grid
    steps = -(-len(clips[0]) // grid.samples) + spare_steps
    audio = stack(clips, np.float32, 0, steps * grid.samples)
    features, lengths = front_end(tf.constant(audio), tf.constant([*map(len, clips)]))
    masks = tuple(np.ones((len(clips), size), np.float32) for size in (steps, grid.channels))
    for mask in masks:
        mask[:, 3:6] = 0
    return _labelled(features.numpy(), lengths.numpy(), _CLIP_SECONDS)._replace(masks=masks)


def _by_layer(report: StepReport) -> dict[str, np.ndarray]:
    layers = collections.defaultdict(list, loss=[np.ravel(report.losses["loss"])])
    for name, gradient in report.gradients.items():
        layers[name.partition("/")[0]].append(np.ravel(gradient))
    return {layer: np.concatenate(parts) for layer, parts in layers.items()}


def _closeness(
    subject: str, found: dict[str, np.ndarray], expected: dict[str, np.ndarray], precision: str
) -> Finding:
    errors = [
        np.linalg.norm(found[k] - right) / np.linalg.norm(right) for k, right in expected.items()
    ]
    worst = int(np.argmax(errors))  # The first NaN, if there is one.
    detail = f"{errors[worst]:.1e} from the CPU's, in {[*expected][worst]}"
    return Finding(
        subject, detail, "" if errors[worst] <= _TOLERANCES[precision] else WRONG_RESULT_CURE
    )
