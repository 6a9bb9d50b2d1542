"""The README.md of an export, in the form of a Hugging Face model card."""

import importlib.metadata
import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from deepspeech_tf.artifacts import export_folder
from deepspeech_tf.artifacts.export_folder import Description
from deepspeech_tf.model.encoder_config import Provenance
from deepspeech_tf.storage.atomic import write_text
from deepspeech_tf.storage.cache import digest

log = logging.getLogger(__name__)

CARD_FILE = "README.md"
NO_TENSORFLOW = Path("assets.extra/no-tensorflow.txt")
"""In an ONNX export: the packages that an install can leave out and still run it."""
_TASK = "automatic-speech-recognition"


class CardScores(NamedTuple):
    """Error rates on a "dev" or a "test" set, and what qualifies them."""

    split: str
    wer: float
    cer: float
    utterances: int
    remark: str = ""


def write_model_card(version: Path, scores: CardScores | None = None) -> None:
    """Beside the numbered versions or, if someone has written in that one, inside `version`."""
    description = export_folder.read_description(version)
    for path in (version.parent / CARD_FILE, version / CARD_FILE):
        if not path.exists() or _is_untouched(path):
            body = _body(version, path.parent, description, scores)
            text = "\n".join([*_metadata(description, scores), *body, ""])
            write_text(path, text + _seal(text))
            return
        log.info("%s holds your own text, so it is left as it is.", path)


def _seal(text: str) -> str:
    return f"<!-- deepspeech-tf replaces this card unless it is edited. {digest(text)} -->\n"


def _is_untouched(path: Path) -> bool:
    *lines, last = path.read_text("utf-8", "replace").splitlines(keepends=True) or [""]
    return last == _seal("".join(lines))


def _hub_name(source: Provenance | None) -> str | None:
    """A folder's path is private, and means nothing to a reader."""
    return source.name if source and not os.path.isabs(source.name) else None


def _metadata(description: Description, scores: CardScores | None) -> Iterator[str]:
    """The licence is its owner's to choose, and depends on the corpus too. JSON is valid YAML."""
    entries: dict[str, object] = {"license": "unknown", "library_name": "deepspeech-tf"}
    entries |= {"pipeline_tag": _TASK, "tags": [_TASK, "ctc"], "metrics": ["wer", "cer"]}
    if name := _hub_name(description.spec.model.source):
        entries["base_model"] = name
    if scores:
        rates = {"wer": scores.wer, "cer": scores.cer}
        result = {
            "task": {"type": _TASK},
            "dataset": {"type": "custom", "name": "its own corpus", "split": scores.split},
            "metrics": [{"type": k, "value": round(100 * rate, 2)} for k, rate in rates.items()],
        }
        entries["model-index"] = [{"name": "speech recogniser", "results": [result]}]
    yield from ("---", *(f"{key}: {json.dumps(value)}" for key, value in entries.items()), "---")


def _body(
    version: Path, folder: Path, description: Description, scores: CardScores | None
) -> Iterator[str]:
    model, record = description.spec.model, export_folder.read_record(description)
    is_onnx = export_folder.format_of(version) == "onnx"
    inside = version.relative_to(folder)
    base = _plain(_hub_name(model.source) or "a pretrained model from a folder")
    hours = float((record.spans["end"] - record.spans["start"]).sum()) / 3600
    made = f"It starts from {base}." if model.source else "It was trained from scratch."
    if hours:
        made += f" It learnt from {'' if record.is_complete else 'at least '}{hours:,.2f} hours"
        made += " of transcribed speech."
    yield from _section(
        "# Speech recogniser",
        f"Version {version.name} in this folder is a CTC model for deepspeech-tf, stored as "
        f"{'ONNX' if is_onnx else 'a TensorFlow SavedModel'}. {made}",
    )
    rates = "No error rates came with this export. `deepspeech-tf evaluate` measures them."
    if scores:
        rates = (
            f"On {scores.utterances:,} utterances of its {scores.split} set, it makes "
            f"{scores.wer:.1%} word errors and {scores.cer:.1%} character errors. {scores.remark}"
        )
    yield from _section("## Error rates", rates.rstrip())
    pythons = importlib.metadata.metadata("deepspeech-tf")["Requires-Python"]
    install, omits = f'uv tool install --python "{pythons}"', ""
    if (version / NO_TENSORFLOW).exists():
        install += f" --excludes {(inside / NO_TENSORFLOW).as_posix()}"
        omits = " It installs no TensorFlow, so it can transcribe, search and serve, and not train."
    yield from _section(
        "## How to run it",
        "Install [uv](https://docs.astral.sh/uv/getting-started/installation/), and run this once "
        "in this folder. PACKAGE is the wheel file or the `git+` URL of deepspeech-tf, which "
        f"whoever gave you the model can give you.{omits}",
        f"```sh\n{install} PACKAGE\n```",
        "Then, in this folder, this prints a transcript:",
        "```sh\ndeepspeech-tf transcribe --export_dir=. recording.wav\n```",
        "With `--output_format=eaf --output_dir=drafts` it writes a draft for ELAN. For short "
        "recordings or a microphone, run `deepspeech-tf serve --export_dir=.` and open the page "
        "that it names.",
    )
    inherited = ""
    if model.source:
        inherited = f"It holds weights of {base}, whose licence is {_plain(model.source.licence)}. "
    if description.speech_detector:
        inherited += "Its speech detector is pyannote's, whose licence is MIT. "
    yield from _section(
        "## Licences",
        f"{inherited}The terms of the recordings and text that it learnt from apply too. Before "
        "you publish it, state a licence and the language at the top of this file.",
    )
    held = "**Its language model holds phrases of the text that it was built from**, which anyone"
    yield from _section(
        "## What it reveals",
        f"{held} can read in `{(inside / 'assets.extra/language_model').as_posix()}`."
        if description.decoder.lm_path
        else "It has no language model. One would hold phrases of the text that it was built from.",
        "Someone who has a recording can tell from `assets.extra/trained_on.npz`, if that is "
        "there, whether the model trained on it.",
    )


def _section(*paragraphs: str) -> Iterator[str]:
    return (line for paragraph in paragraphs for line in ("", paragraph))


def _plain(text: str) -> str:
    """Another model's card must not put markup into this one."""
    return re.sub(r"[^\w./,+ -]", " ", text)[:200]
