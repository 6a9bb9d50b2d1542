"""The whole tool in one call: train, evaluate, export and transcribe."""

import dataclasses
import logging
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from deepspeech_tf.demo.corpus import PARTS, unpack
from deepspeech_tf.errors import UserError
from deepspeech_tf.evaluation.evaluate import evaluate
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.exporting.export import export
from deepspeech_tf.inference.recognizer import Recognizer
from deepspeech_tf.settings import Settings, setting
from deepspeech_tf.training.settings import TrainConfig
from deepspeech_tf.training.train import train

log = logging.getLogger(__name__)

EPOCHS = 25
_EXAMPLES = 5


@dataclass(frozen=True, kw_only=True)
class DemoConfig(Settings):
    """Demo."""

    output_dir: str = setting(
        "demo-run",
        "Folder for the synthetic corpus, the checkpoints and the export. A second run continues "
        "from what is there.",
        is_path=True,
    )

    def _check(self) -> None:
        if not self.output_dir:
            raise UserError("--output_dir is empty: name a folder, or drop the flag.")


@dataclasses.dataclass(frozen=True)
class Workspace:
    corpus_dir: Path
    checkpoint_dir: Path
    export_dir: Path
    test_clips: list[tuple[Path, str]]
    """Each test recording, with what is said in it."""

    def table(self, part: str) -> Path:
        return self.corpus_dir / f"{part}.csv"


def prepare_workspace(output_dir: str | Path) -> Workspace:
    """Unpack the corpus into `output_dir`, unless a model of the user's own lives there."""
    corpus_dir, checkpoint_dir, export_dir = (
        Path(output_dir, name) for name in ("synthetic-corpus", "checkpoints", "export")
    )
    for folder in (checkpoint_dir, export_dir):
        if os.path.exists(folder) and not os.path.exists(corpus_dir):
            raise UserError(
                f"{folder} was not made by the demo, which would write into it: choose another "
                "--output_dir."
            )
    log.info("Unpacking the synthetic corpus into %s", corpus_dir)
    clips = {part: unpack(part, corpus_dir) for part in PARTS}
    return Workspace(corpus_dir, checkpoint_dir, export_dir, clips["test"])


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


def run_demo(workspace: Workspace) -> DemoResult:
    checkpoint_dir, export_dir = str(workspace.checkpoint_dir), str(workspace.export_dir)

    log.info("1/4 Training the default model")
    train(
        TrainConfig(
            train_files=(str(workspace.table("train")),),
            dev_files=(str(workspace.table("dev")),),
            checkpoint_dir=checkpoint_dir,
            epochs=EPOCHS,
        )
    )

    log.info("2/4 Evaluating on sentences and voices that training never met")
    test_files = (str(workspace.table("test")),)
    scores = evaluate(EvaluateConfig(checkpoint_dir=checkpoint_dir, test_files=test_files))

    log.info("3/4 Exporting a SavedModel")
    version = export(checkpoint_dir, export_dir)

    log.info("4/4 Transcribing with the export")
    recognizer = Recognizer(version)
    examples = [
        Example(audio, said, heard=recognizer.transcribe(audio).text)
        for audio, said in workspace.test_clips[:_EXAMPLES]
    ]
    return DemoResult(scores.wer, scores.cer, examples)
