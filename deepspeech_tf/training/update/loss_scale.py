"""Dynamic loss scaling, which keeps small float16 gradients from becoming zero."""

import tensorflow as tf

_FIRST_SCALE = 2.0**12
_MAX_SCALE = 2.0**24
_STEPS_BEFORE_GROWTH = 1000


class LossScale:
    """Replicas agree on it because each updates its copy from the same summed gradient."""

    def __init__(self) -> None:
        self.scale = tf.Variable(_FIRST_SCALE, trainable=False)
        self._finite_steps = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.slots = {"loss_scale/scale": self.scale, "loss_scale/finite_steps": self._finite_steps}

    def update(self, is_finite: tf.Tensor) -> None:
        run = tf.where(is_finite, self._finite_steps + 1, tf.zeros([], tf.int64))
        factor = tf.where(is_finite, tf.where(run >= _STEPS_BEFORE_GROWTH, 2.0, 1.0), 0.5)
        self.scale.assign(tf.clip_by_value(self.scale * factor, 1.0, _MAX_SCALE))
        self._finite_steps.assign(run % _STEPS_BEFORE_GROWTH)
