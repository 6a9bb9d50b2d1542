"""Pretrained weights that a run never changes. They are stored once, and checkpoints name them."""

import contextlib
import hashlib
import logging
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.atomic import atomic_file
from deepspeech_tf.storage.cache import digest

log = logging.getLogger(__name__)

Weights = Mapping[str, np.ndarray]


class FrozenWeights(Weights):
    """The file's arrays, each read and checked only when it is asked for."""

    def __init__(self, folder: Path, file_name: str, digests: dict[str, str | None]) -> None:
        if not re.fullmatch(r"frozen-[0-9a-f]+\.npz", file_name):
            raise ValueError(f"{file_name!r} is not a file of frozen weights")
        self.path, self._digests = folder / file_name, digests

    def to_json(self) -> dict[str, Any]:
        return {"file": self.path.name, "digests": self._digests}

    def digests(self) -> dict[str, str]:
        """Of each array. Those that a checkpoint did not record are worked out once."""
        known = {name: kept or _digest(self[name]) for name, kept in self._digests.items()}
        self._digests = dict(known)
        return known

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._digests:
            raise KeyError(name)
        try:
            with np.load(self.path) as archive:
                array: np.ndarray = archive[name]
                return array
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise UserError(
                f"Cannot read {self.path}, which holds this run's pretrained weights ({error}). "
                "Restore it from a copy; or remove it, and `deepspeech-tf train "
                f"--checkpoint_dir={self.path.parent}` takes them from the pretrained model again."
            ) from error

    def __contains__(self, name: object) -> bool:
        return name in self._digests

    def __iter__(self) -> Iterator[str]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)


def store_frozen(
    folder: Path, weights: Iterable[tuple[str, np.ndarray]], *, writes: bool = True
) -> FrozenWeights:
    """The file is named by its content, so that no checkpoint can meet other weights."""
    digests: dict[str, str | None] = {}
    unnamed = folder / "frozen.npz"
    with contextlib.ExitStack() as stack:
        if writes:
            file = stack.enter_context(atomic_file(unnamed, binary=True))
            archive = stack.enter_context(zipfile.ZipFile(file, "w"))
        for name, array in weights:
            digests[name] = _digest(array)
            if writes:
                add_array(archive, name, array)
    frozen = FrozenWeights(folder, f"frozen-{digest(sorted(digests.items()))}.npz", digests)
    if writes:
        unnamed.replace(frozen.path)
        log.info("The frozen weights are stored once, in %s.", frozen.path)
    return frozen


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def add_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.save(member, array, allow_pickle=False)
