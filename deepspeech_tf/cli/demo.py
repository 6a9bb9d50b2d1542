"""Train, evaluate, export and transcribe on a built-in synthetic corpus."""

import sys
from pathlib import Path

from deepspeech_tf.cli.command import Command
from deepspeech_tf.demo.run import DemoConfig, prepare_workspace, report, run_demo
from deepspeech_tf.startup import keep_freed_memory

_PROGRAM = "deepspeech-tf"


def _demo(config: DemoConfig) -> None:
    workspace = prepare_workspace(config.output_dir)
    keep_freed_memory()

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
