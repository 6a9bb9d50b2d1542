"""A batch's real frames as the rows of one matrix, so that no product is spent on padding."""

import tensorflow as tf

from deepspeech_tf.model.layers import gradients
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.replicas import on_host

# oneDNN keeps a kernel for each shape, so spare rows fill the matrix up to a multiple of this.
_ROW_MULTIPLE = 16


class Packing:
    """One pass over a batch that is padded to `time`, and whose clips have `frames` [batch]."""

    def __init__(self, frames: tf.Tensor, time: tf.Tensor, mode: Mode) -> None:
        self.frames, self.time, self.mode = frames, time, mode
        self._batch = tf.shape(frames)[0]
        with on_host():
            is_real = tf.range(time) < frames[:, None]
            self.is_real = tf.cast(is_real, tf.float32)
            """[batch, time]: 0 on padding."""

            places = tf.cast(tf.where(tf.reshape(is_real, [-1]))[:, 0], tf.int32)
            count = tf.shape(places)[0]
            rows = (count + _ROW_MULTIPLE - 1) // _ROW_MULTIPLE * _ROW_MULTIPLE
            spare = [[0, rows - count]]
            self.clips = tf.pad(places // time, spare)
            """[rows]: the clip that each row is from, as `times` is its frame in that clip."""
            self.times = tf.pad(places % time, spare)

            # In both directions, the index just past the end stands for zeros.
            self._place_of_row = tf.concat([places, tf.fill([rows - count], self._batch * time)], 0)
            starts = tf.cumsum(frames) - frames
            self._row_of_place = tf.reshape(
                tf.where(is_real, starts[:, None] + tf.range(time), rows), [-1]
            )

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        """[batch, time, size] to [rows, size]."""
        flat = tf.reshape(padded, [-1, padded.shape[-1]])
        return self._move(flat, self._place_of_row, self._row_of_place)

    def unpack(self, packed: tf.Tensor) -> tf.Tensor:
        """[rows, size] to [batch, time, size], zero past each clip's frames."""
        flat = self._move(packed, self._row_of_place, self._place_of_row)
        return tf.reshape(flat, [self._batch, self.time, packed.shape[-1]])

    def drop(self, packed: tf.Tensor, rate: float, name: str) -> tf.Tensor:
        """Dropout on [rows, size], in a training pass."""
        if not (self.mode.draws and rate):
            return packed
        choices = tf.reshape(self.mode.draws.choices(self.time, name), [-1])
        choices = tf.gather(choices, self.times * self._batch + self.clips)
        return self.mode.draws.drop_chosen(packed, choices, rate, name)

    def with_past(self, padded: tf.Tensor, frames: int) -> tf.Tensor:
        """[batch, time, size] after so many earlier frames: zeros, unless it is a stream."""
        return tf.pad(padded, [[0, 0], [frames, 0], [0, 0]])

    def _move(self, values: tf.Tensor, there: tf.Tensor, back: tf.Tensor) -> tf.Tensor:
        # No row is taken twice, so the gradient is a gather too, and not a sparse sum.
        def move(values: tf.Tensor) -> gradients.WithGradient:
            return _take(values, there), lambda upstream: _take(upstream, back)

        return gradients.apply(move, self.mode, values)


def _take(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.concat([values, tf.zeros([1, values.shape[-1]], values.dtype)], 0), rows)
