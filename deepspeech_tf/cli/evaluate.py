"""Score a checkpoint or an export on test data, and show where it goes wrong."""

from deepspeech_tf.cli.command import Command, with_stored_decoder
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.training.settings import TrainConfig


def _evaluate(config: EvaluateConfig) -> None:
    from deepspeech_tf.evaluation.evaluate import evaluate
    from deepspeech_tf.evaluation.summary import summary_text

    print(summary_text(evaluate(config), config.report_count))


COMMAND = Command(
    "evaluate",
    __doc__,
    EvaluateConfig,
    _evaluate,
    shares_flagfiles_with=TrainConfig,
    build_config=with_stored_decoder(EvaluateConfig),
)

if __name__ == "__main__":
    COMMAND.main()
