"""What the demo prints: its results, then the commands that do the same on the user's corpus."""

import dataclasses
import shlex
from pathlib import Path

from deepspeech_tf.demo.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Example:
    audio: Path
    said: str
    heard: str


@dataclasses.dataclass(frozen=True)
class DemoResult:
    wer: float
    cer: float
    examples: list[Example]


def report(result: DemoResult, workspace: Workspace, program: str) -> str:
    """`program` is what the user types to start deepspeech-tf."""

    def command(*arguments: str) -> str:
        return f"  {shlex.join([program, *arguments])}"

    lines = []
    for example in result.examples:
        lines += [str(example.audio), f"  said:  {example.said}", f"  heard: {example.heard}"]
    checkpoints, export = "--checkpoint_dir=runs/checkpoints", "--export_dir=runs/export"
    lines += [
        "",
        f"Test WER {result.wer:.1%}, CER {result.cer:.1%}, on {len(workspace.test_clips)} clips "
        "of synthetic speech.",
        "This model knows a few dozen words in synthetic voices, and will not understand people.",
        "To run it again:",
        "",
        command(
            "transcribe", f"--export_dir={workspace.export_dir}", str(result.examples[0].audio)
        ),
        "",
        f"To train on your own recordings, list them as {workspace.table('train')} does, then:",
        "",
        command("check", "--files=train.csv,dev.csv,test.csv"),
        command("train", "--train_files=train.csv", "--dev_files=dev.csv", checkpoints),
        command("evaluate", checkpoints, "--test_files=test.csv"),
        command("export", checkpoints, export),
        command("transcribe", export, "recording.wav"),
    ]
    return "\n".join(lines)
