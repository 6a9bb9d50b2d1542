"""Train a model, or resume the run in --checkpoint_dir."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.settings import warn_of_idle_settings
from deepspeech_tf.startup import keep_freed_memory, use_onednn
from deepspeech_tf.training.resolver import run_config
from deepspeech_tf.training.settings import TrainConfig
from deepspeech_tf.training.train import train_as_configured


def _train(config: TrainConfig) -> None:
    warn_of_idle_settings(config)
    keep_freed_memory()
    if config.wants_onednn:
        use_onednn(True)
    result = train_as_configured(config)
    summary = f"Trained to step {result.step}."
    if result.best_step is not None:
        summary += (
            f" Best dev {config.best_metric}: {result.best_score:.4f}, at step {result.best_step}."
        )
    print(summary)


COMMAND = Command("train", __doc__, TrainConfig, _train, build_config=run_config)

if __name__ == "__main__":
    COMMAND.main()
