import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.model.layers import attention
from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import PRECISIONS
from deepspeech_tf.model.mode import Mode

KINDS = {
    "plain": lambda precision: attention.SelfAttention(8, 1, precision),
    "relative": lambda precision: attention.RelativeKeyAttention(8, 1, 3, 2, precision),
    "chunked": lambda precision: attention.ChunkedAttention(8, 1, 4, 1, precision),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_large_scores_that_differ_little_survive_16_bits(kind, precision):
    """The inputs are whole numbers, which every type holds, so only the scores could be rounded."""
    random = np.random.default_rng(0)
    inputs = random.integers(-2, 3, (16, 8)).astype(np.float32)
    inputs[:, -1] = 224  # It adds 18,000 to every score.
    distances = random.normal(size=(6, 8)) * ([1] * 7 + [0.01]) + ([0] * 7 + [200])
    results = []
    for name in ("float32", precision):
        layer = KINDS[kind](PRECISIONS[name])
        layer.query_key_value.kernel.assign(np.tile(np.eye(8), 3))
        layer.combine.kernel.assign(np.diag([1] * 7 + [0]))
        if kind == "relative":
            layer.distance_embedding.assign(distances)
        packing = Packing(tf.constant([16]), tf.constant(16), Mode())
        results.append(tf.cast(layer(tf.constant(inputs), packing=packing), tf.float32))
    np.testing.assert_allclose(*results, atol=0.02)
