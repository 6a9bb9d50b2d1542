"""Multi-head self-attention within each clip."""

import numpy as np
import tensorflow as tf

from deepspeech_tf.model.layers.packing import Packing
from deepspeech_tf.model.layers.parts import Dense, Part, Precision, read

_NEVER_ATTENDED = -1e30
_ROTARY_BASE = 10_000


class SelfAttention(Part):
    def __init__(self, width: int, heads: int, precision: Precision) -> None:
        super().__init__()
        self._width, self._heads, self._head_size = width, heads, width // heads
        self.query_key_value = Dense(width, 3 * width, precision)
        self.combine = Dense(width, width, precision)

    def call(self, values: tf.Tensor, *, packing: Packing) -> tf.Tensor:
        """[rows, width] to the same."""
        joined = packing.unpack(self.query_key_value(values))
        return self.combine(packing.pack(self._mix(joined, packing)))

    def _mix(self, joined: tf.Tensor, packing: Packing) -> tf.Tensor:
        """Queries, keys and contents [batch, time, 3 * width] to [batch, time, width]."""
        queries, keys, contents = self._by_head(joined)
        return self._attend(queries, keys, contents, packing.is_real)

    def _by_head(self, joined: tf.Tensor) -> list[tf.Tensor]:
        """[batch, time, n * width] to n of [batch, heads, time, head size]."""
        count = joined.shape[-1] // self._width
        joined = tf.reshape(joined, [-1, tf.shape(joined)[1], count, self._heads, self._head_size])
        return list(tf.unstack(tf.transpose(joined, [2, 0, 3, 1, 4]), count))

    def _attend(
        self, queries: tf.Tensor, keys: tf.Tensor, contents: tf.Tensor, is_real: tf.Tensor
    ) -> tf.Tensor:
        """`is_real` is [batch, keys]. The queries belong to the last keys, if they are fewer."""
        # Scores reach 18,000, where the steps of float16 are 16 apart.
        queries, keys = tf.cast(queries, tf.float32), tf.cast(keys, tf.float32)
        scores = self._scores(queries * self._head_size**-0.5, keys)
        weights = tf.nn.softmax(scores + ((1 - is_real) * _NEVER_ATTENDED)[:, None, None, :])
        mixed = tf.transpose(tf.cast(weights, contents.dtype) @ contents, [0, 2, 1, 3])
        return tf.reshape(mixed, [-1, tf.shape(queries)[2], self._width])

    def _scores(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Two of [batch, heads, time, head size] to [batch, heads, queries, keys], in float32."""
        return tf.matmul(queries, keys, transpose_b=True)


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
            read(self.distance_embedding),
            transpose_b=True,
        )
        steps = tf.range(time)
        distance = tf.maximum(tf.minimum(steps - steps[:, None], self._ahead), -self._back)
        places = tf.reshape(steps[:, None] * distances + distance + self._back, [-1])
        # Whole rows are gathered three times as fast, and off axis 0 the gradient is dense.
        table = tf.transpose(tf.reshape(by_distance, [-1, time * distances]))
        spread = tf.squeeze(tf.gather(tf.expand_dims(table, 0), places, axis=1), 0)
        return scores + tf.reshape(tf.transpose(spread), tf.shape(scores))


class ChunkedAttention(SelfAttention):
    """A frame attends to its own chunk and to some before it, so memory is linear in time.

    Positions are rotary (Su et al., 2021): a score depends on the distance alone, at no cost for
    each pair of frames.
    """

    def __init__(
        self, width: int, heads: int, chunk: int, past_chunks: int, precision: Precision
    ) -> None:
        super().__init__(width, heads, precision)
        self._chunk, self._past_chunks = chunk, past_chunks

    def _scores(self, queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return super()._scores(self._rotated(queries), self._rotated(keys))

    def _rotated(self, values: tf.Tensor) -> tf.Tensor:
        """Turns each pair of channels by its own rate, times the frame's distance from the end."""
        pairs = self._head_size // 2
        rates = np.repeat(_ROTARY_BASE ** (-np.arange(pairs) / pairs), 2).astype(np.float32)
        angles = tf.cast(tf.range(-tf.shape(values)[2], 0), tf.float32)[:, None] * rates
        cosines, sines = tf.cos(angles), tf.sin(angles)
        # A product is far faster than slicing so short an axis.
        quarter_turn = tf.constant(np.kron(np.eye(pairs), [[0, 1], [-1, 0]]), tf.float32)
        turned = tf.reshape(values, [-1, self._head_size]) @ quarter_turn
        return values * cosines + tf.reshape(turned, tf.shape(values)) * sines

    def _mix(self, joined: tf.Tensor, packing: Packing) -> tf.Tensor:
        # A clip that is shorter than a chunk need not be padded to one, if no past is joined on.
        size = self._chunk if self._past_chunks else tf.minimum(packing.time, self._chunk)
        count = (packing.time + size - 1) // size

        def in_chunks(values: tf.Tensor, past: int) -> tf.Tensor:
            """[batch, time, n] to [batch * count, (past + 1) * size, n]."""
            width = values.shape[-1]
            values = packing.with_past(values, past * self._chunk) if past else values
            values = tf.pad(values, [[0, 0], [0, count * size - packing.time], [0, 0]])
            if past:
                values = tf.reshape(values, [-1, count + past, size * width])
                values = tf.concat([values[:, n : n + count] for n in range(past + 1)], axis=2)
            return tf.reshape(values, [-1, (past + 1) * size, width])

        if self._past_chunks:
            own, others = tf.split(joined, [self._width, 2 * self._width], axis=2)
            parts = [in_chunks(own, 0), in_chunks(others, self._past_chunks)]
        else:
            parts = [in_chunks(joined, 0)]
        is_real = in_chunks(packing.is_real[:, :, None], self._past_chunks)[:, :, 0]
        queries, keys, contents = (each for part in parts for each in self._by_head(part))
        mixed = self._attend(queries, keys, contents, is_real)
        return tf.reshape(mixed, [-1, count * size, self._width])[:, : packing.time]
