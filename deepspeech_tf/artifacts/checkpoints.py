"""Checkpoints: each is one NumPy archive of named arrays and a JSON description.

One file appears whole with one rename, carries checksums, and restores on any devices.
"""

import collections
import contextlib
import dataclasses
import errno
import io
import json
import logging
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np

from deepspeech_tf.artifacts.frozen_weights import FrozenWeights, Weights, add_array
from deepspeech_tf.artifacts.migrations import FORMAT_VERSION, upgraded
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.artifacts.training_record import RECORD_FILE, TrainingRecord
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.atomic import atomic_file

log = logging.getLogger(__name__)

_DESCRIPTION = "description.json"
_FORMER_BEST = "former-best-"
_DAMAGE = (zipfile.BadZipFile, OSError, EOFError, ValueError, KeyError, RuntimeError)

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    step: int
    best_step: int | None
    """The step of the run's best checkpoint so far. None where there is no dev set."""
    spec: ModelSpec
    state: dict[str, Any]
    """What the training loop remembers beside its arrays."""
    arrays: Mapping[str, Arrays]
    """By name, in the groups "model", "optimizer" and, with a moving average, "average"."""
    frozen: FrozenWeights | None = None
    trained_on: TrainingRecord = dataclasses.field(default_factory=TrainingRecord)

    @property
    def inference_weights(self) -> Weights:
        return self.with_frozen(self.arrays.get("average") or self.arrays["model"])

    def with_frozen(self, weights: Arrays) -> Weights:
        return collections.ChainMap(weights, self.frozen or {})  # type: ignore[arg-type]


def checkpoint_paths(folder: str | Path, prefix: str = "") -> dict[int, Path]:
    """The folder's checkpoints by step, newest first."""
    try:
        paths = list(Path(folder).iterdir()) if Path(folder).is_dir() else []
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}. Check who owns it.") from error
    name = re.compile(rf"{prefix}step-(\d+)\.npz")
    found = {int(match[1]): path for path in paths if (match := name.fullmatch(path.name))}
    return dict(sorted(found.items(), reverse=True))


def write(folder: Path, checkpoint: Checkpoint, max_to_keep: int) -> None:
    """Save, and only then remove what is neither among the latest nor the best."""
    description = {
        "format_version": FORMAT_VERSION,
        "step": checkpoint.step,
        "best_step": checkpoint.best_step,
        "spec": checkpoint.spec.to_json(),
        "state": checkpoint.state,
        "trained_on": RECORD_FILE,
        "frozen": checkpoint.frozen.to_json() if checkpoint.frozen else None,
        "arrays": {group: list(arrays) for group, arrays in checkpoint.arrays.items()},
    }
    path = folder / f"step-{checkpoint.step:08d}.npz"
    with atomic_file(path, binary=True) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description, indent=1))
        archive.writestr(zipfile.ZipInfo(RECORD_FILE), checkpoint.trained_on.content)
        for group, arrays in checkpoint.arrays.items():
            for name, array in arrays.items():
                add_array(archive, f"{group}/{name}", array)
    for step, old in list(checkpoint_paths(folder).items())[max_to_keep:]:
        if step not in (checkpoint.step, checkpoint.best_step):
            old.unlink(missing_ok=True)


def read_latest(folder: str | Path) -> Checkpoint | None:
    """The newest whole checkpoint, or None if the folder has never held one."""
    paths = checkpoint_paths(folder)
    for path in paths.values():
        if checkpoint := _read_if_whole(path, to_resume=True):
            return checkpoint
    if paths:
        raise _all_damaged(folder)
    return None


def read_best(folder: str | Path) -> Checkpoint:
    """The checkpoint that did best on the dev set, or the latest where there was none.

    `folder` may also be one checkpoint's file. Only the inference weights are read and verified.
    """
    if Path(folder).is_file():
        if checkpoint := _read_if_whole(Path(folder), to_resume=False):
            return checkpoint
        raise UserError(f"{folder} is not a whole checkpoint: give the folder of a training run.")
    paths = checkpoint_paths(folder)
    if not paths:
        raise UserError(
            f"{folder} holds no checkpoint: give the --checkpoint_dir of a training run."
        )
    for step, path in paths.items():
        best_step = step
        with contextlib.suppress(_Damaged), _opened(path) as (_, saved):
            best_step = step if saved["best_step"] is None else saved["best_step"]
        if best_step != step and (best := read_step(folder, best_step)):
            return best
        if latest := _read_if_whole(path, to_resume=False):
            if best_step != step:
                log.warning(
                    "The best checkpoint, step %s, is lost: using the latest. `deepspeech-tf "
                    "train --checkpoint_dir=%s` chooses the best again.",
                    best_step,
                    folder,
                )
            return latest
    raise _all_damaged(folder)


def _all_damaged(folder: str | Path) -> UserError:
    return UserError(
        f"Every checkpoint in {folder} is damaged: restore one from a copy, or start again with "
        "another --checkpoint_dir."
    )


def kept_paths(folder: str | Path) -> dict[int, Path]:
    """Every checkpoint that could be the best: the run's own, and the former bests."""
    return checkpoint_paths(folder, _FORMER_BEST) | checkpoint_paths(folder)


def read_step(folder: str | Path, step: int) -> Checkpoint | None:
    """With its inference weights alone."""
    path = kept_paths(folder).get(step)
    return _read_if_whole(path, to_resume=False) if path else None


def read_spec(folder: str | Path) -> ModelSpec | None:
    """The model of a run or of one checkpoint's file, without reading its weights."""
    for path in [Path(folder)] if Path(folder).is_file() else checkpoint_paths(folder).values():
        with contextlib.suppress(_Damaged), _opened(path) as (_, saved):
            return ModelSpec.from_json(saved["spec"])
    return None


def set_aside_after(folder: Path, step: int) -> None:
    """Rename the checkpoints newer than the one resumed from, which can only be damaged ones."""
    for newer, path in checkpoint_paths(folder).items():
        if newer > step:
            path.replace(path.with_suffix(".damaged"))


def keep_former_best(folder: Path, step: int) -> None:
    """Copy a checkpoint that was best by another measure to a name that is never removed."""
    if path := checkpoint_paths(folder).get(step):
        kept = path.with_name(_FORMER_BEST + path.name)
        with atomic_file(kept, binary=True) as file, path.open("rb") as original:
            shutil.copyfileobj(original, file)
        log.warning("The best checkpoint so far is kept as %s.", kept)


def _read_if_whole(path: Path, *, to_resume: bool) -> Checkpoint | None:
    def load(name: str) -> np.ndarray:
        # Read whole first, so that its checksum is verified before NumPy trusts its header.
        return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

    try:
        with _opened(path) as (archive, saved):
            stored = saved["arrays"]
            groups = stored if to_resume else ["average" if stored.get("average") else "model"]
            arrays = {g: {name: load(f"{g}/{name}") for name in stored[g]} for g in groups}
            spec = ModelSpec.from_json(saved["spec"])
            frozen = saved["frozen"]
            frozen = frozen and FrozenWeights(path.parent, frozen["file"], frozen["digests"])
            record = TrainingRecord()
            if saved["trained_on"]:
                record = TrainingRecord.from_content(archive.read(saved["trained_on"]))
            return Checkpoint(
                saved["step"], saved["best_step"], spec, saved["state"], arrays, frozen, record
            )
    except _Damaged as error:
        log.warning("%s is damaged (%s), and is passed over.", path, error)
        return None


class _Damaged(Exception):
    """The file was read, and what it holds is wrong."""


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """The archive and its description. A file that merely cannot be read is never damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.compress_type == zipfile.ZIP_BZIP2 for member in archive.infolist()):
                raise zipfile.BadZipFile("bad compression")  # Its decoder would raise OSError.
            yield archive, upgraded("checkpoint", json.loads(archive.read(_DESCRIPTION)), path)
    except MemoryError as error:
        raise UserError(
            f"Out of memory while reading {path}: stop other programs, or give this one more."
        ) from error
    except _DAMAGE as error:
        # zipfile reports a failed read as a bad file, and a bad offset as an invalid seek.
        cause = error.__context__ if isinstance(error, zipfile.BadZipFile) else error
        if isinstance(cause, OSError) and cause.errno != errno.EINVAL:
            raise UserError(
                f"Cannot read {path}: {cause.strerror or cause}. Check its disk and who owns it, "
                "then run the same command."
            ) from error
        raise _Damaged(error) from error


class BackgroundSaver:
    """Writes one at a time, and has finished when its block ends. A failure is raised by the next
    call after it.
    """

    def __init__(self, folder: Path, max_to_keep: int) -> None:
        self._folder, self._max_to_keep = folder, max_to_keep
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self.wait()

    def start(self, checkpoint: Checkpoint) -> None:
        """Nothing in `checkpoint` may change afterwards."""
        self.wait()
        self._writing = self._thread.submit(write, self._folder, checkpoint, self._max_to_keep)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def raise_if_failed(self) -> None:
        if self._writing and self._writing.done():
            self.wait()
