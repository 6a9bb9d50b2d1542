"""Checkpoints: each is one NumPy archive of named arrays and a JSON description.

One file appears whole with one rename, carries checksums, and restores on any devices.
"""

import dataclasses
import json
import logging
import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.spec import ModelSpec, require_format
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import atomic_file

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
_DESCRIPTION = "description.json"
_NAME = re.compile(r"step-(\d+)\.npz")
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

    @property
    def inference_weights(self) -> Arrays:
        return self.arrays.get("average") or self.arrays["model"]


def checkpoint_paths(folder: str | Path) -> dict[int, Path]:
    """The folder's checkpoints by step, newest first."""
    try:
        paths = list(Path(folder).iterdir()) if Path(folder).is_dir() else []
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}. Check who owns it.") from error
    found = {int(match[1]): path for path in paths if (match := _NAME.fullmatch(path.name))}
    return dict(sorted(found.items(), reverse=True))


def write(folder: Path, checkpoint: Checkpoint, max_to_keep: int) -> None:
    """Save, and only then remove what is neither among the latest nor the best."""
    description = {
        "format_version": CHECKPOINT_FORMAT,
        "step": checkpoint.step,
        "best_step": checkpoint.best_step,
        "spec": checkpoint.spec.to_json(),
        "state": checkpoint.state,
        "arrays": {group: list(arrays) for group, arrays in checkpoint.arrays.items()},
    }
    path = folder / f"step-{checkpoint.step:08d}.npz"
    with atomic_file(path, binary=True) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description, indent=1))
        for group, arrays in checkpoint.arrays.items():
            for name, array in arrays.items():
                with archive.open(f"{group}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    for step, old in list(checkpoint_paths(folder).items())[max_to_keep:]:
        if step not in (checkpoint.step, checkpoint.best_step):
            old.unlink(missing_ok=True)


def read_latest(folder: str | Path) -> Checkpoint | None:
    """The newest whole checkpoint, or None if the folder has never held one."""
    paths = checkpoint_paths(folder)
    for path in paths.values():
        if checkpoint := _read_if_whole(path):
            return checkpoint
    if paths:
        raise UserError(
            f"Every checkpoint in {folder} is damaged: restore one from a copy, or start again "
            "with another --checkpoint_dir."
        )
    return None


def read_best(folder: str | Path) -> Checkpoint:
    """The checkpoint that did best on the dev set, or the latest where there was none.

    `folder` may also be one checkpoint's file.
    """
    if Path(folder).is_file():
        if checkpoint := _read_if_whole(Path(folder)):
            return checkpoint
        raise UserError(f"{folder} is not a whole checkpoint: give the folder of a training run.")
    latest = read_latest(folder)
    if latest is None:
        raise UserError(
            f"{folder} holds no checkpoint: give the --checkpoint_dir of a training run."
        )
    if latest.best_step in (None, latest.step):
        return latest
    path = checkpoint_paths(folder).get(latest.best_step or 0)
    if best := path and _read_if_whole(path):
        return best
    log.warning("The best checkpoint, step %s, is lost: using the latest.", latest.best_step)
    return latest


def set_aside_after(folder: Path, step: int) -> None:
    """Rename the checkpoints newer than the one resumed from, which can only be damaged ones."""
    for newer, path in checkpoint_paths(folder).items():
        if newer > step:
            path.replace(path.with_suffix(".damaged"))


def keep_former_best(folder: Path, step: int) -> None:
    """Copy a checkpoint that was best by another measure to a name that is never removed."""
    if path := checkpoint_paths(folder).get(step):
        kept = path.with_name(f"former-best-{path.name}")
        with atomic_file(kept, binary=True) as file, path.open("rb") as original:
            shutil.copyfileobj(original, file)
        log.warning("The best checkpoint so far is kept as %s.", kept)


def _read_if_whole(path: Path) -> Checkpoint | None:
    def load(name: str) -> np.ndarray:
        with archive.open(f"{name}.npy") as member:
            return np.load(member, allow_pickle=False)

    try:
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
            saved = json.loads(archive.read(_DESCRIPTION))
            require_format(saved, CHECKPOINT_FORMAT, path)
            arrays = {
                group: {name: load(f"{group}/{name}") for name in names}
                for group, names in saved["arrays"].items()
            }
        spec = ModelSpec.from_json(saved["spec"])
        return Checkpoint(saved["step"], saved["best_step"], spec, saved["state"], arrays)
    except PermissionError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check who owns it.") from error
    except _DAMAGE as error:
        log.warning("%s is damaged (%s), and is passed over.", path, error)
        return None
