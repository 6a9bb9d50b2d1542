"""Build an n-gram language model from corpora or plain text."""

from deepspeech_tf.acoustic import open_model
from deepspeech_tf.cli.command import Command
from deepspeech_tf.decoding.lm.build_lm import BuildLmConfig, build_lm


def _build_lm(config: BuildLmConfig) -> None:
    if config.checkpoint_dir or config.export_dir:
        spec = open_model(config.checkpoint_dir, config.export_dir).spec
        build_lm(config, spec.text, spec.alphabet)
    else:
        build_lm(config)


COMMAND = Command("build_lm", __doc__, BuildLmConfig, _build_lm)

if __name__ == "__main__":
    COMMAND.main()
