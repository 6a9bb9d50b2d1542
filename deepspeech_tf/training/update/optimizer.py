"""Update rules, LARC and the moving average of the weights.

Every replica holds the same summed gradient and applies the same update to its own copy. Keras's
optimizers would reduce and clip again on each replica, and cannot be skipped inside a step.
"""

import math
from collections.abc import Container, Mapping, Sequence

import tensorflow as tf

from deepspeech_tf.training.settings import OptimizerConfig

_LARC_EPSILON = 1e-7
Variables = Mapping[str, tf.Variable]
_FIRST_SCALE = 2.0**12
_MAX_SCALE = 2.0**24
_STEPS_BEFORE_GROWTH = 1000


class Optimizer:
    """Make it in the strategy's scope, and call `apply` on each replica."""

    def __init__(
        self, config: OptimizerConfig, variables: Variables, decayed: Container[str]
    ) -> None:
        self._config, self._variables, self.decayed = config, variables, decayed
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.slots: dict[str, tf.Variable] = {f"{config.optimizer}/updates": self.updates}
        self._means, self._squares = {}, {}
        for name, variable in variables.items():
            self._means[name] = self._slot(f"mean/{name}", variable.shape)
            if config.optimizer != "sgd":
                shape = () if config.optimizer == "novograd" else variable.shape
                self._squares[name] = self._slot(f"square/{name}", shape)

    def _slot(self, name: str, shape: Sequence[int]) -> tf.Variable:
        variable = tf.Variable(tf.zeros(shape), trainable=False)
        self.slots[f"{self._config.optimizer}/{name}"] = variable
        return variable

    def apply(self, gradients: Sequence[tf.Tensor], rates: Mapping[str, tf.Tensor]) -> None:
        count = tf.cast(self.updates + 1, tf.float32)
        self.updates.assign_add(1)
        rule = {"sgd": self._sgd, "novograd": self._novograd}.get(
            self._config.optimizer, self._adam
        )
        for name, gradient in zip(self._variables, gradients, strict=True):
            rule(name, gradient, rates[name], count)

    def _sgd(self, name: str, gradient: tf.Tensor, rate: tf.Tensor, count: tf.Tensor) -> None:
        self._with_momentum(name, gradient, rate, self._config.momentum)

    def _novograd(self, name: str, gradient: tf.Tensor, rate: tf.Tensor, count: tf.Tensor) -> None:
        config, variable = self._config, self._variables[name]
        square = tf.reduce_sum(tf.square(gradient))
        running = config.beta2 * self._squares[name] + (1 - config.beta2) * square
        running = tf.where(count > 1, running, square)
        self._squares[name].assign(running)
        direction = gradient / (tf.sqrt(running) + config.epsilon)
        if name in self.decayed:
            direction += config.weight_decay * variable
        self._with_momentum(name, direction, rate, config.beta1)

    def _with_momentum(
        self, name: str, direction: tf.Tensor, rate: tf.Tensor, decay: float
    ) -> None:
        tf.raw_ops.ResourceApplyMomentum(
            var=self._variables[name].handle,
            accum=self._means[name].handle,
            lr=rate,
            grad=direction,
            momentum=decay,
        )

    def _adam(self, name: str, gradient: tf.Tensor, rate: tf.Tensor, count: tf.Tensor) -> None:
        config, variable = self._config, self._variables[name]
        if config.optimizer == "adamw" and config.weight_decay and name in self.decayed:
            variable.assign(variable * (1 - rate * config.weight_decay))
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._means[name].handle,
            v=self._squares[name].handle,
            beta1_power=config.beta1**count,
            beta2_power=config.beta2**count,
            lr=rate,
            beta1=config.beta1,
            beta2=config.beta2,
            epsilon=config.epsilon,
            grad=gradient,
        )


def larc_factor(
    weights: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor, eta: float, mode: str
) -> tf.Tensor:
    """What LARC multiplies a variable's gradient by."""
    weight_norm = tf.norm(weights)
    trust = eta * weight_norm / (tf.norm(gradient) + _LARC_EPSILON)
    if mode == "scale":
        factor = tf.maximum(trust, _LARC_EPSILON)
    else:
        factor = tf.clip_by_value(tf.where(rate > 0, trust / rate, 1.0), _LARC_EPSILON, 1.0)
    # The formula would hold a variable that starts at zero there for ever.
    return tf.where(weight_norm > 0, factor, 1.0)


class WeightAverage:
    """A moving average of `variables`. Make it in the strategy's scope; call it on each replica."""

    def __init__(self, variables: Variables, decay: float) -> None:
        self._variables, self._decay = variables, decay
        self.averages = {
            name: tf.Variable(tf.zeros(variable.shape), trainable=False)
            for name, variable in variables.items()
        }

    def update(self, updates: tf.Tensor) -> None:
        """The decay starts low, so that the untrained weights are soon forgotten."""
        count = tf.cast(updates, tf.float32)
        decay = tf.minimum(self._decay, (1 + count) / (10 + count))
        for name, average in self.averages.items():
            average.assign_add((1 - decay) * (self._variables[name] - average))

    def swap(self) -> None:
        for name, average in self.averages.items():
            variable = self._variables[name]
            current, averaged = tf.identity(variable), tf.identity(average)
            variable.assign(averaged)
            average.assign(current)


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


def learning_rate(config: OptimizerConfig, step: int, total_steps: int, plateaus: int = 0) -> float:
    """The rate of update `step`, counted from 1, after `plateaus` reductions."""
    if step <= config.warmup_steps:
        return config.learning_rate * step / config.warmup_steps
    span = max((config.decay_steps or total_steps) - config.warmup_steps, 1)
    done, floor = min((step - config.warmup_steps) / span, 1.0), config.final_lr_ratio
    share = {
        "constant": 1.0,
        "cosine": floor + (1 - floor) * (1 + math.cos(math.pi * done)) / 2,
        "polynomial": floor + (1 - floor) * (1 - done) ** config.decay_power,
        "exponential": floor**done,
        "plateau": max(config.plateau_reduction**plateaus, floor),
    }[config.lr_schedule]
    return float(config.learning_rate * share)


def encoder_share(config: OptimizerConfig, step: int) -> float:
    """A pretrained encoder's share of the rate: none while it waits, then a warm-up of its own."""
    if not config.head_only_steps:
        return config.encoder_lr_ratio
    warmed = (step - config.head_only_steps) / max(config.warmup_steps, 1)
    return config.encoder_lr_ratio * min(max(warmed, 0.0), 1.0)
