"""The demo: `build` on a synthetic corpus, with a small model that needs no download."""

import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path

from deepspeech_tf.building.build import build
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.demo.corpus import PARTS, unpack
from deepspeech_tf.errors import UserError, command_line
from deepspeech_tf.inference.recognizer import Recognizer
from deepspeech_tf.settings import Settings, setting

log = logging.getLogger(__name__)

EPOCHS = 25
_EXAMPLES = 5


@dataclass(frozen=True, kw_only=True)
class DemoConfig(Settings):
    """Demo."""

    output_dir: str = setting(
        "demo-run",
        "Folder for the synthetic corpus, the run and the export. A second run continues "
        "from what is there.",
        is_path=True,
    )

    def _check(self) -> None:
        if not self.output_dir:
            raise UserError("--output_dir is empty: name a folder, or drop the flag.")


@dataclasses.dataclass(frozen=True)
class Workspace:
    folder: BuildFolder
    corpus_dir: Path
    test_clips: list[tuple[Path, str]]
    """Each test recording, with what is said in it."""

    def table(self, part: str) -> Path:
        return self.corpus_dir / f"{part}.csv"


def prepare_workspace(output_dir: str | Path) -> Workspace:
    """Unpack the corpus into `output_dir`, unless anything of the user's own could be replaced."""
    folder, corpus_dir = BuildFolder(Path(output_dir)), Path(output_dir, "synthetic-corpus")
    if (taken := folder.own_paths()) and not corpus_dir.exists():
        raise UserError(
            f"{taken[0]} was not made by the demo, which would write into it: choose another "
            "--output_dir."
        )
    log.info("Unpacking the synthetic corpus into %s", corpus_dir)
    clips = {part: unpack(part, corpus_dir) for part in PARTS}
    folder.mark()
    return Workspace(folder, corpus_dir, clips["test"])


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
        return f"  {command_line([program, *arguments])}"

    lines = []
    for example in result.examples:
        lines += [str(example.audio), f"  said:  {example.said}", f"  heard: {example.heard}"]
    lines += [
        "",
        f"Test WER {result.wer:.1%}, CER {result.cer:.1%}, on {len(workspace.test_clips)} clips "
        "of synthetic speech.",
        "This model knows a few dozen words in synthetic voices, and will not understand people.",
        "To run it again:",
        "",
        command(
            "transcribe", f"--export_dir={workspace.folder.export}", str(result.examples[0].audio)
        ),
        "",
        f"{workspace.folder.root / 'report.html'} has its errors, to listen to. For a model of "
        "your own recordings:",
        "",
        command("build", "--files=recordings", "--output_dir=my-model"),
    ]
    return "\n".join(lines)


def run_demo(workspace: Workspace) -> DemoResult:
    result = build(
        BuildConfig(
            files=(str(workspace.corpus_dir),),
            output_dir=str(workspace.folder.root),
            pretrained=None,
            speech_detector="level",
            epochs=EPOCHS,
        )
    )
    recognizer = Recognizer(result.export)
    examples = [
        Example(audio, said, heard=recognizer.transcribe(audio).text)
        for audio, said in workspace.test_clips[:_EXAMPLES]
    ]
    return DemoResult(result.test.wer, result.test.cer, examples)
