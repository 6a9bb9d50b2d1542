"""Running a frozen pretrained network on one device, as fast as that device allows."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.config.pretrained import PretrainedEncoderConfig
from deepspeech_tf.loading.batches import rounded_up, stack
from deepspeech_tf.model.encoders.windowed import WindowedNetwork
from deepspeech_tf.model.mode import Mode

log = logging.getLogger(__name__)


def fastest_precision() -> str:
    """Without instructions for it, a processor is several times slower in bfloat16."""
    info = Path("/proc/cpuinfo")
    has_bfloat16 = info.exists() and {"avx512_bf16", "amx_bf16"} & {*info.read_text().split()}
    return "bfloat16" if has_bfloat16 and not tf.config.get_visible_devices("GPU") else "float32"


class FrozenPass:
    def __init__(self, model: PretrainedEncoderConfig, weights: Weights, precision: str) -> None:
        log.info("Running the encoder's first %d layers in %s.", max(model.layers), precision)
        lower = WindowedNetwork(model, precision=precision)
        for name, variable in lower.network.named_weights().items():
            variable.assign(weights[name])
        self._frame_samples = model.architecture.frame_samples
        self._run = tf.function(
            lambda audio, lengths: lower(*lower.front_end(audio, lengths), mode=Mode()),
            [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)],
            autograph=False,
        )

    def __call__(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's states, [frames, size]."""
        lengths = np.array([len(clip) for clip in clips], np.int32)
        width = rounded_up(-(-int(lengths.max()) // self._frame_samples)) * self._frame_samples
        states, frames = self._run(stack(clips, np.float32, 0, width), lengths)
        return [row[:count] for row, count in zip(states.numpy(), frames.numpy(), strict=True)]
