"""The `train` binary."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.config.training import TrainConfig


def _train(config: TrainConfig) -> None:
    from deepspeech_tf.training.train import train

    result = train(config)
    summary = f"Trained to step {result.step}."
    if result.best_step is not None:
        summary += (
            f" Best dev {config.best_metric}: {result.best_score:.4f}, at step {result.best_step}."
        )
    print(summary)


COMMAND = Command(
    "train", "Train a model, or resume the run in --checkpoint_dir.", TrainConfig, _train
)

if __name__ == "__main__":
    COMMAND.main()
