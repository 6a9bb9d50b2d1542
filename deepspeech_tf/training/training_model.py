"""A model in training: its network, variables, objective and step."""

from typing import Any

import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.encoders import build_model
from deepspeech_tf.text.letter_parts import shared_parts
from deepspeech_tf.training.settings import TrainConfig
from deepspeech_tf.training.update.objective import Objective, heads_of
from deepspeech_tf.training.update.step import TrainStep
from deepspeech_tf.training.update.variables import RunVariables


class TrainingModel:
    def __init__(
        self, strategy: tf.distribute.Strategy, spec: ModelSpec, config: TrainConfig, on_gpu: bool
    ) -> None:
        self._config = config
        with strategy.scope():
            options = config, config.random_seed, config.precision
            parts = shared_parts(spec.alphabet.symbols) if config.share_letter_parts else []
            model = build_model(
                spec.model, spec.classes, *options, over_states=spec.model.is_cached, parts=parts
            )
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
