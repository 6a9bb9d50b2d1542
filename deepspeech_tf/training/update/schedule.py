"""The learning rate as a pure function of the step."""

import math

from deepspeech_tf.config.recipe import OptimizerConfig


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
