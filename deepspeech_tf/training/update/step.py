"""The one gradient path: sum, accumulate, reduce, unscale, check, clip, LARC, apply."""

import functools
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deepspeech_tf.loading.batches import Batch
from deepspeech_tf.model.mode import Draws, Mode
from deepspeech_tf.model.replicas import on_replicas, sum_over_replicas
from deepspeech_tf.training.settings import OptimizerConfig
from deepspeech_tf.training.update.objective import Objective
from deepspeech_tf.training.update.optimizer import larc_factor
from deepspeech_tf.training.update.variables import RunVariables

Named = dict[str, tf.Tensor]
TRIAL = 0
"""The number of a step that does all its work and changes no variable."""


class Sums(NamedTuple):
    """All that adds up over the parts of a batch and over replicas."""

    gradients: list[tf.Tensor]
    moments: list[tf.Tensor]
    losses: tf.Tensor
    """[terms], as is `counts`."""
    counts: tf.Tensor
    unreadable: tf.Tensor
    """[global batch]: 1 at the position of each clip that could not be read."""


class StepReport(NamedTuple):
    """The same on every replica."""

    losses: dict[str, Any]
    """"loss", and each term of it before weighting."""
    is_finite: Any
    utterances: Any
    unreadable: Any
    gradient_norm: Any
    clipped_gradient_norm: Any
    loss_scale: Any
    signals: Any
    gradients: dict[str, Any]
    """Empty unless the step `reports_gradients`, as is `larc_factors`."""
    larc_factors: dict[str, Any]


class TrainStep:
    """One compiled function does a whole update. A batch in several parts takes one call for each
    part, and one to apply their sum. Each function is traced once.
    """

    def __init__(
        self,
        variables: RunVariables,
        objective: Objective,
        config: OptimizerConfig,
        batch_spec: Any,
        *,
        batch_size: int,
        parts: int,
        seed: int,
        reports_gradients: bool,
    ) -> None:
        self._variables, self._objective, self._config = variables, objective, config
        self._batch_size, self._seed, self._reports_gradients = batch_size, seed, reports_gradients
        self._norms: list[Any] = []
        self._parts, strategy = parts, variables.strategy
        self._compiled = functools.cache(functools.partial(self._compile, batch_spec))
        self._add = on_replicas(strategy, functools.partial(tf.nest.map_structure, tf.add))
        self._update = on_replicas(strategy, self._reduce_and_apply, first_only=True)

    def _compile(self, batch_spec: Any, is_head_only: bool) -> Callable[..., Any]:
        strategy, step_spec = self._variables.strategy, tf.TensorSpec([], tf.int32)
        resting = self._variables.pretrained if is_head_only else ()
        sum_part = functools.partial(self._sum_part, resting=resting)
        if self._parts > 1:
            return on_replicas(strategy, sum_part, batch_spec, step_spec)

        def whole(batch: Batch, step: tf.Tensor, controls: tf.Tensor) -> StepReport:
            return self._reduce_and_apply(sum_part(batch, step), step, controls)

        signature = batch_spec, step_spec, tf.TensorSpec([4])
        return on_replicas(strategy, whole, *signature, first_only=True)

    def __call__(
        self,
        parts: Iterable[Any],
        step: int,
        rate: float,
        signals: tuple[bool, bool] = (False, False),
        pretrained_rate: float | None = None,
    ) -> StepReport:
        """Do update `step`. Each of `signals` comes back true if any worker passed it as true.

        At a `pretrained_rate` of 0, the backward pass ends above the pretrained weights.
        """
        rates = [rate, rate if pretrained_rate is None else pretrained_rate]
        compiled = self._compiled(bool(self._variables.pretrained) and not rates[1])
        # An int32 stays on the host, where each random op needs its key.
        number = tf.constant(step, tf.int32)
        controls = tf.constant(np.array([*rates, *signals], np.float32))
        if self._parts > 1:
            sums = functools.reduce(self._add, (compiled(part, number) for part in parts))
            report = self._update(sums, number, controls)
        else:
            (batch,) = parts
            report = compiled(batch, number, controls)
        on_device = {"gradients": report.gradients, "larc_factors": report.larc_factors}
        small = report._replace(gradients={}, larc_factors={})
        on_host: StepReport = tf.nest.map_structure(lambda value: value.numpy(), small)
        return on_host._replace(**on_device)

    def _sum_part(self, batch: Batch, step: tf.Tensor, resting: Container[str] = ()) -> Sums:
        objective, size = self._objective, self._batch_size
        views = objective.views(batch, size)
        draws = Draws(self._seed, step, views.positions, size * objective.view_count)
        mode = Mode(objective.on_gpu, draws, views.weights, views.masks)
        with tf.GradientTape() as tape:
            logits, frames = objective.model(views.inputs, views.lengths, mode=mode)
        terms, by_logits = objective.terms(views, logits, frames)
        multiplier = self._loss_multiplier()
        trainable = self._variables.trainable
        gradients = tape.gradient(
            [logits[name] for name in by_logits],
            {name: variable for name, variable in trainable.items() if name not in resting},
            [gradient * multiplier for gradient in by_logits.values()],
        )
        self._norms = [norm for norm, _ in mode.moments]
        at_position = tf.one_hot(batch.positions, self._batch_size)
        return Sums(
            [gradients[n] if n in gradients else tf.zeros(v.shape) for n, v in trainable.items()],
            [sums for _, sums in mode.moments],
            tf.reduce_sum([term.losses for term in terms], axis=1),
            tf.reduce_sum([tf.cast(term.is_scored, tf.float32) for term in terms], axis=1),
            tf.reduce_sum(at_position * batch.unreadable[:, None], axis=0),
        )

    def _loss_multiplier(self) -> Any:
        # The count of real utterances is known only after the reduction, so this stands in.
        loss_scale = self._variables.loss_scale
        return (1.0 if loss_scale is None else loss_scale.scale) / self._batch_size

    def _reduce_and_apply(self, local: Sums, step: tf.Tensor, controls: tf.Tensor) -> StepReport:
        config, variables = self._config, self._variables
        both_rates, signals = tf.split(controls, 2)
        sums, signals = sum_over_replicas((local, signals))
        losses, gradients = self._means(sums)
        norm = tf.linalg.global_norm(list(gradients.values()))
        checked = [losses["loss"], norm, *map(tf.reduce_sum, sums.moments)]
        is_finite = tf.math.is_finite(tf.add_n(checked))
        rate, pretrained_rate = tf.unstack(both_rates, 2)
        rates = {n: pretrained_rate if n in variables.pretrained else rate for n in gradients}
        limited, larc_factors = self._clip_and_larc(gradients, norm, rates)

        def apply() -> None:
            for batch_norm, moments in zip(self._norms, sums.moments, strict=True):
                batch_norm.store(moments)
            variables.optimizer.apply(list(limited.values()), rates)
            if variables.average is not None:
                variables.average.update(variables.optimizer.updates)

        scale_used = tf.convert_to_tensor(self._loss_multiplier() * self._batch_size)
        tf.cond(is_finite & (sums.counts[0] > 0) & (step != TRIAL), apply, lambda: None)
        if variables.loss_scale is not None:
            rescale = functools.partial(variables.loss_scale.update, is_finite)
            tf.cond(step != TRIAL, rescale, lambda: None)
        return StepReport(
            losses=losses,
            is_finite=is_finite,
            utterances=sums.counts[0] / self._objective.view_count,
            unreadable=sums.unreadable,
            gradient_norm=norm,
            clipped_gradient_norm=tf.minimum(norm, config.max_grad_norm or np.inf),
            loss_scale=scale_used,
            signals=signals > 0,
            gradients=gradients if self._reports_gradients else {},
            larc_factors=larc_factors if self._reports_gradients else {},
        )

    def _means(self, sums: Sums) -> tuple[Named, Named]:
        """The loss, its terms and its unscaled gradient: per real utterance, plus L2."""
        weights, variables = self._objective.weights, self._variables.trainable
        utterances = tf.maximum(sums.counts[0], 1.0)
        unscale = 1 / (utterances * self._loss_multiplier())
        gradients = {name: g * unscale for name, g in zip(variables, sums.gradients, strict=True)}
        means = tf.unstack(sums.losses / tf.maximum(sums.counts, 1.0))
        losses = dict(zip(weights, means, strict=True))
        losses["loss"] = tf.reduce_sum(sums.losses * list(weights.values())) / utterances
        if weight := self._config.l2_weight:
            matrices = {
                name: v
                for name, v in variables.items()
                if name in self._variables.optimizer.decayed
            }
            losses["l2_loss"] = weight * tf.add_n([tf.nn.l2_loss(m) for m in matrices.values()])
            losses["loss"] += losses["l2_loss"]
            for name, matrix in matrices.items():
                gradients[name] += weight * matrix
        return losses, gradients

    def _clip_and_larc(
        self, gradients: Named, norm: tf.Tensor, rates: Named
    ) -> tuple[Named, Named]:
        """The gradients to apply, and LARC's factors."""
        config, variables = self._config, self._variables.trainable
        if config.max_grad_norm:
            shrink = config.max_grad_norm / tf.maximum(norm, config.max_grad_norm)
            gradients = {name: gradient * shrink for name, gradient in gradients.items()}
        if not config.larc_eta:
            return gradients, {}
        factors = {
            name: larc_factor(
                variables[name], gradient, rates[name], config.larc_eta, config.larc_mode
            )
            for name, gradient in gradients.items()
        }
        return {name: gradient * factors[name] for name, gradient in gradients.items()}, factors
