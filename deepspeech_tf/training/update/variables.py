"""Every variable of a run, mirrored over the replicas."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts.checkpoints import Arrays
from deepspeech_tf.model.ctc_model import TEXT_HEAD, CtcModel
from deepspeech_tf.model.replicas import on_replicas
from deepspeech_tf.training.settings import OptimizerConfig
from deepspeech_tf.training.update.optimizer import LossScale, Optimizer, WeightAverage


class RunVariables:
    """Make it in the strategy's scope, like the model."""

    def __init__(self, model: CtcModel, config: OptimizerConfig) -> None:
        self.strategy, named = tf.distribute.get_strategy(), model.named_weights()
        self._output = model.heads[TEXT_HEAD]
        self.pretrained = set(filter(model.encoder.is_pretrained, named))
        self.frozen = {
            n: w.value for n, w in named.items() if n in self.pretrained and not w.trainable
        }
        """Pretrained weights that never change, and so are in no checkpoint."""
        self.weights = {n: weight.value for n, weight in named.items() if n not in self.frozen}
        self.trainable = {name: weight.value for name, weight in named.items() if weight.trainable}
        decayed = set(filter(model.encoder.decays, self.trainable))
        self.optimizer = Optimizer(config, self.trainable, decayed)
        self.average = WeightAverage(self.weights, config.ema_decay) if config.ema_decay else None
        self.loss_scale = LossScale() if model.compute_dtype == "float16" else None
        self._groups = {"model": self.weights, "optimizer": dict(self.optimizer.slots)}
        if self.loss_scale is not None:
            self._groups["optimizer"].update(self.loss_scale.slots)
        if self.average is not None:
            self._groups["average"] = self.average.averages
            self._swap = on_replicas(self.strategy, self.average.swap)

    def arrays(self) -> dict[str, Arrays]:
        return {group: self._arrays_of(group) for group in self._groups}

    def fresh_weights(self) -> Arrays:
        """All that is not pretrained, under the names that any model has for it."""
        arrays = {n: v.numpy() for n, v in self.weights.items() if n not in self.pretrained}
        stored = self._output.to_stored(arrays)
        return {n: a for n, a in stored.items() if not n.endswith(("/own_kernel", "/part_kernel"))}

    def _arrays_of(self, group: str) -> Arrays:
        arrays = {name: variable.numpy() for name, variable in self._groups[group].items()}
        return arrays if group == "optimizer" else self._output.to_stored(arrays)

    def load(self, arrays: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        """Set the variables that `arrays` names. An average that it lacks starts at the weights."""
        for group, variables in self._groups.items():
            given = self._output.from_stored(arrays.get(group, {}))
            if group == "average" and not given:
                given = {name: weight.numpy() for name, weight in self.weights.items()}
            for name in variables:
                if name in given:
                    variables[name].assign(given[name])

    @contextlib.contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Within this, the network runs on the moving average, if there is one."""
        if self.average is not None:
            self._swap()
        yield
        if self.average is not None:
            self._swap()
