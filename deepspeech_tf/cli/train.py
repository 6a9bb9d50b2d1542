"""Train a model, or resume the run in --checkpoint_dir."""

from deepspeech_tf.artifacts.run_config import run_config
from deepspeech_tf.cli.command import Command
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.startup import keep_freed_memory, use_onednn


def _train(config: TrainConfig) -> None:
    keep_freed_memory()
    if config.wants_onednn:
        use_onednn(True)
    from deepspeech_tf.training.train import train_as_configured

    result = train_as_configured(config)
    summary = f"Trained to step {result.step}."
    if result.best_step is not None:
        summary += (
            f" Best dev {config.best_metric}: {result.best_score:.4f}, at step {result.best_step}."
        )
    print(summary)


COMMAND = Command(
    "train",
    __doc__,
    TrainConfig,
    _train,
    build_config=run_config,
)

if __name__ == "__main__":
    COMMAND.main()
