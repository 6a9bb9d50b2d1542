"""Building the parts of a run, each from the settings that it uses."""

from typing import Any

import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.model.ctc_model import CtcModel
from deepspeech_tf.training.update.objective import Objective, heads_of
from deepspeech_tf.training.update.step import TrainStep
from deepspeech_tf.training.update.variables import RunVariables


class Assembly:
    def __init__(
        self, strategy: tf.distribute.Strategy, spec: ModelSpec, config: TrainConfig, on_gpu: bool
    ) -> None:
        self._config = config
        with strategy.scope():
            options = config, config.random_seed, config.precision
            model = CtcModel(spec.model, spec.classes, *options, from_cache=spec.model.is_cached)
            model.freeze(config.frozen_layers, only_pretrained=not config.init_from)
            self.encoder, self.variables = model.encoder, RunVariables(model, config)
        heads = heads_of(spec, config.extra_head_weights)
        self.objective = Objective(model, heads, on_gpu, config.ctc_form, config.consistency_weight)

    def train_step(self, batch_spec: Any, most_rows: int | None = None) -> TrainStep:
        return TrainStep(
            self.variables,
            self.objective,
            self._config,
            batch_spec,
            batch_size=most_rows or self._config.batch_size,
            parts=self._config.accumulation_steps,
            seed=self._config.random_seed,
            reports_gradients=self._config.histogram_steps > 0,
        )
