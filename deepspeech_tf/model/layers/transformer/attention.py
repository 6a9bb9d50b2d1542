"""Multi-head self-attention within each clip."""

import tensorflow as tf

from deepspeech_tf.model.layers.transformer.packing import Packing
from deepspeech_tf.model.layers.transformer.parts import Dense, Part, Precision, read


class SelfAttention(Part):
    def __init__(self, width: int, heads: int, precision: Precision) -> None:
        super().__init__()
        self._heads, self._head_size = heads, width // heads
        self.query_key_value = Dense(width, 3 * width, precision)
        self.combine = Dense(width, width, precision)

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        """[rows, width] to the same."""
        joined = packing.unpack(self.query_key_value(values))
        joined = tf.reshape(joined, [-1, packing.time, 3, self._heads, self._head_size])
        queries, keys, contents = tf.unstack(tf.transpose(joined, [2, 0, 3, 1, 4]), 3)
        scores = self._scores(queries * self._head_size**-0.5, keys)
        weights = tf.nn.softmax(scores + packing.key_bias)
        mixed = tf.transpose(tf.cast(weights, contents.dtype) @ contents, [0, 2, 1, 3])
        return self.combine(packing.pack(tf.reshape(mixed, [-1, packing.time, values.shape[-1]])))

    def _scores(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Two of [batch, heads, time, head size] to float32 [batch, heads, time, time]."""
        return tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)


class RelativeKeyAttention(SelfAttention):
    """Each key gains an embedding of its distance from the query (Shaw et al., 2018)."""

    def __init__(self, width: int, heads: int, back: int, ahead: int, precision: Precision) -> None:
        super().__init__(width, heads, precision)
        self._back, self._ahead = back, ahead
        self.distance_embedding = self.zeros(back + 1 + ahead, self._head_size)

    def _scores(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        scores = super()._scores(queries, keys)
        time, distances = tf.shape(queries)[2], self.distance_embedding.shape[0]
        # A query meets each distinct distance once, and the results are spread over the keys.
        by_distance = tf.matmul(
            tf.reshape(queries, [-1, self._head_size]),
            read(self.distance_embedding, queries.dtype),
            transpose_b=True,
        )
        steps = tf.range(time)
        distance = tf.maximum(tf.minimum(steps - steps[:, None], self._ahead), -self._back)
        places = tf.reshape(steps[:, None] * distances + distance + self._back, [-1])
        # Whole rows are gathered three times as fast, and off axis 0 the gradient is dense.
        table = tf.transpose(tf.reshape(tf.cast(by_distance, tf.float32), [-1, time * distances]))
        spread = tf.squeeze(tf.gather(tf.expand_dims(table, 0), places, axis=1), 0)
        return scores + tf.reshape(tf.transpose(spread), tf.shape(scores))
