"""Running a frozen pretrained encoder over clips, in the fastest way that this machine has.

Loader processes only read its cached states, so TensorFlow is imported where the network is built.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.artifacts.onnx_files import can_convert, open_session
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.loading.batches import rounded_up, stack
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.startup import release_freed_memory, usable_cores

# In a narrower network, rounding the inputs of a product costs more than integers save.
_NARROWEST_FOR_INT8 = 256
# Much of a layer runs on one core. More clips at once would only take more memory.
_CLIPS_AT_ONCE = 2

_Pass = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


def fastest_precision(width: int) -> str:
    """Without instructions for it, a processor is several times slower in bfloat16."""
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        return "float32"
    if width >= _NARROWEST_FOR_INT8 and can_convert():
        return "int8"
    info = Path("/proc/cpuinfo")
    has_bfloat16 = info.exists() and {"avx512_bf16", "amx_bf16"} & {*info.read_text().split()}
    return "bfloat16" if has_bfloat16 else "float32"


class FrozenEncoder:
    """The network, on one device. It is built when it is first needed, which may be never."""

    def __init__(self, model: EncoderConfig, weights: Weights, precision: str = "") -> None:
        assert isinstance(model, PretrainedEncoderConfig)
        self.model: PretrainedEncoderConfig = model
        self.precision = precision or fastest_precision(model.architecture.width)
        self._weights = weights

    def own_weights(self) -> Iterator[tuple[str, np.ndarray]]:
        """Those of the given weights that the network has, one at a time."""
        return ((name, self._weights[name]) for name in self._lower.network.named_weights())

    def __call__(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's states, [frames, size]."""
        return self._pass(clips)

    @functools.cached_property
    def _lower(self) -> Any:
        from deepspeech_tf.encoders.pretrained.network import WindowedNetwork

        if self.precision != "int8":
            return WindowedNetwork(self.model, precision=self.precision)
        from deepspeech_tf.converting.graph import without_values

        return without_values(lambda: WindowedNetwork(self.model))

    @functools.cached_property
    def _pass(self) -> _Pass:
        return self._in_onnx_runtime() if self.precision == "int8" else self._in_tensorflow()

    def _in_tensorflow(self) -> _Pass:
        import tensorflow as tf

        for name, variable in self._lower.network.named_weights().items():
            variable.assign(self._weights[name])
        signature = [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)]
        function = tf.function(self._lower.states, signature, autograph=False)
        frame = self.model.architecture.frame_samples

        def run(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
            lengths = np.array([len(clip) for clip in clips], np.int32)
            width = rounded_up(-(-int(lengths.max()) // frame)) * frame
            outputs = function(stack(clips, np.float32, 0, width), lengths)
            states, frames = outputs["states"].numpy(), outputs["frames"].numpy()
            return [row[:count] for row, count in zip(states, frames, strict=True)]

        return run

    def _in_onnx_runtime(self) -> _Pass:
        """With the products of an int8 export, so that a head learns from the states it meets."""
        import tensorflow as tf

        from deepspeech_tf.converting.graph import convert
        from deepspeech_tf.converting.weights import store_int8

        inputs = {"audio": ([None, None], tf.float32), "lengths": ([None], tf.int32)}
        converted = convert(self._lower.states, inputs, self._lower.network.named_weights())
        names = [*self._lower.network.named_weights()]
        wide = set(filter(self._lower.has_wide_product, names))
        release_freed_memory()
        store_int8(converted.graph, self._weights, names, wide)
        content = converted.SerializeToString()
        del converted
        # Each caller is a thread too.
        session = open_session(content, threads=max(usable_cores() - _CLIPS_AT_ONCE + 1, 1))
        release_freed_memory()

        def run_one(clip: np.ndarray) -> np.ndarray:
            given = {"audio": stack([clip], np.float32), "lengths": np.array([len(clip)], np.int32)}
            states, frames = session.run(["states", "frames"], given)
            return np.asarray(states[0, : frames[0]])

        def run(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
            with ThreadPoolExecutor(_CLIPS_AT_ONCE) as pool:
                return [*pool.map(run_one, clips)]

        return run
