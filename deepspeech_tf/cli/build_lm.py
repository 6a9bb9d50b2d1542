"""Build an n-gram language model from corpora or plain text."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.config.decoding import BuildLmConfig


def _build_lm(config: BuildLmConfig) -> None:
    from deepspeech_tf.decoding.lm.build_lm import build_lm

    if config.checkpoint_dir:
        from deepspeech_tf.artifacts.checkpoints import read_best

        spec = read_best(config.checkpoint_dir).spec
        build_lm(config, spec.text, spec.alphabet)
    else:
        build_lm(config)


COMMAND = Command("build_lm", __doc__, BuildLmConfig, _build_lm)

if __name__ == "__main__":
    COMMAND.main()
