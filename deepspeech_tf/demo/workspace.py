"""What the demo keeps in --output_dir."""

import dataclasses
import logging
import os
from pathlib import Path

from deepspeech_tf.demo.corpus import PARTS, unpack
from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)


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
