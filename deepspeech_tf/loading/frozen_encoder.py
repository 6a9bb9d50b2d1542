"""Running a frozen pretrained encoder over clips, in the fastest way that this machine has.

Loader processes only read its cached states, so TensorFlow is imported where the network is built.
"""

import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.artifacts.onnx_files import open_session
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.loading.batches import rounded_up, stack
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.startup import release_freed_memory, usable_cores

log = logging.getLogger(__name__)

# In a narrower network, rounding the inputs of a product costs more than integers save.
_NARROWEST_FOR_INT8 = 256
# Much of a layer runs on one core. More clips at once would only take more memory.
_CLIPS_AT_ONCE = 2
# A GPU's batch takes under 3 GB beside the weights. One clip fills a CPU's products.
_GPU_BATCH_SECONDS, _CPU_BATCH_SECONDS = 120, 10

_Pass = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


def fastest_precision(width: int) -> str:
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        return "float16"
    return "int8" if width >= _NARROWEST_FOR_INT8 else "float32"


class FrozenEncoder:
    """The network, on one device. It is built when it is first needed, which may be never.

    Threads may share it, and wait for their turn.
    """

    def __init__(self, model: EncoderConfig, weights: Weights, precision: str = "") -> None:
        assert isinstance(model, PretrainedEncoderConfig)
        self.model: PretrainedEncoderConfig = model
        self.precision = precision or fastest_precision(model.architecture.width)
        self.batch_seconds = (
            _GPU_BATCH_SECONDS if self.precision == "float16" else _CPU_BATCH_SECONDS
        )
        self._weights, self._building = weights, threading.Lock()
        self._turns = threading.Semaphore(_CLIPS_AT_ONCE if self.precision == "int8" else 1)

    def own_weights(self) -> Iterator[tuple[str, np.ndarray]]:
        """Those of the given weights that the network has, one at a time."""
        return ((name, self._weights[name]) for name in self._lower.network.named_weights())

    def __call__(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's states, [frames, size]."""
        states = self.unmended(clips)
        for row, clip in enumerate(clips if self.precision == "float16" else ()):
            if not np.isfinite(states[row]).all():  # Some value has passed 65,504.
                with self._building:
                    exact = self._in_float32
                states[row] = exact([clip])[0]
        return states

    def unmended(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """As they come in this precision, even if they are not finite."""
        with self._building:
            run = self._pass
        with self._turns:
            return run(clips)

    @functools.cached_property
    def _in_float32(self) -> _Pass:
        log.warning(
            "Some clips overflow float16, and are encoded again in float32. If that is slow, "
            "`deepspeech-tf doctor` checks the GPU."
        )
        return FrozenEncoder(self.model, self._weights, "float32")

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

        return lambda clips: [*map(run_one, clips)]
