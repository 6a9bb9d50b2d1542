"""Training, for the command and for Python."""

import dataclasses
from pathlib import Path

from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import given_settings, warn_of_idle_settings
from deepspeech_tf.startup import import_tensorflow_quietly
from deepspeech_tf.training.resolver import run_config
from deepspeech_tf.training.settings import TrainConfig


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """`best_score` is the dev set's `best_metric` at `best_step`; both are None without one."""

    step: int
    best_step: int | None
    best_score: float | None


def train(config: TrainConfig) -> TrainResult:
    """Train up to the config's total, resuming whatever `checkpoint_dir` holds.

    A setting that `config` was not given is the stored run's, or else that of `init_from`.
    Raises TrainingStopped, after saving, on SIGTERM or SIGINT.
    """
    config = run_config(**given_settings(config))
    warn_of_idle_settings(config, at_defaults_too=False)  # dataclasses.replace gives every field.
    return train_as_configured(config)


def train_as_configured(config: TrainConfig) -> TrainResult:
    _require_apart(config.init_from, Path(config.checkpoint_dir))
    import_tensorflow_quietly()
    from deepspeech_tf.training.start import start

    state = start(config)
    return TrainResult(state.step, state.best_step, state.best_score)


def _require_apart(init_from: str | None, folder: Path) -> None:
    if init_from:
        source = Path(init_from).resolve()
        if folder.resolve().is_relative_to(source) or (
            source.is_file() and source.parent == folder.resolve()
        ):
            raise UserError("--init_from is never written to: give a --checkpoint_dir outside it.")
