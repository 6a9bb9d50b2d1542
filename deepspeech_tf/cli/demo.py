"""Train, evaluate, export and transcribe on a built-in synthetic corpus."""

import sys
from pathlib import Path

from deepspeech_tf.cli.command import Command
from deepspeech_tf.config.demo import DemoConfig
from deepspeech_tf.demo.report import report
from deepspeech_tf.demo.workspace import prepare_workspace
from deepspeech_tf.startup import import_tensorflow_quietly, keep_freed_memory

_PROGRAM = "deepspeech-tf"


def _demo(config: DemoConfig) -> None:
    workspace = prepare_workspace(config.output_dir)
    keep_freed_memory()
    import_tensorflow_quietly()
    from deepspeech_tf.demo.run import run_demo

    print(report(run_demo(workspace), workspace, _program_to_type()))


def _program_to_type() -> str:
    """A checkout's ./run leaves the program off the user's PATH, so there it needs its folder."""
    script = Path(sys.executable).with_name(_PROGRAM)
    if script.is_file() and script.parent.is_relative_to(Path.cwd()):
        return f"./{script.relative_to(Path.cwd())}"
    return _PROGRAM


COMMAND = Command("demo", __doc__, DemoConfig, _demo)

if __name__ == "__main__":
    COMMAND.main()
