"""Build a model of a built-in synthetic corpus, and transcribe with it."""

from deepspeech_tf.cli.command import Command, program_to_type
from deepspeech_tf.demo.run import DemoConfig, prepare_workspace, report, run_demo
from deepspeech_tf.startup import keep_freed_memory


def _demo(config: DemoConfig) -> None:
    workspace = prepare_workspace(config.output_dir)
    keep_freed_memory()

    print(report(run_demo(workspace), workspace, program_to_type()))


COMMAND = Command("demo", __doc__, DemoConfig, _demo)

if __name__ == "__main__":
    COMMAND.main()
