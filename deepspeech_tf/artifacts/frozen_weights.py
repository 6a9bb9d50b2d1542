"""Pretrained weights that a run never changes. They are stored once, and checkpoints name them."""

import hashlib
import logging
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from deepspeech_tf.errors import UserError
from deepspeech_tf.files import atomic_file

log = logging.getLogger(__name__)

Weights = Mapping[str, np.ndarray]


class FrozenWeights(Weights):
    """The file's arrays, each read and checked only when it is asked for."""

    def __init__(self, folder: Path, file_name: str, names: list[str]) -> None:
        if not re.fullmatch(r"frozen-[0-9a-f]+\.npz", file_name):
            raise ValueError(f"{file_name!r} is not a file of frozen weights")
        self.path, self._names = folder / file_name, dict.fromkeys(names)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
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
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def digests_of(weights: Weights, names: list[str]) -> dict[str, str]:
    return {
        name: hashlib.sha256(np.ascontiguousarray(weights[name]).data).hexdigest() for name in names
    }


def joint_digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def frozen_file(folder: Path, digests: Mapping[str, str]) -> FrozenWeights:
    """Named by its content, so that no checkpoint can meet other weights than its own."""
    return FrozenWeights(folder, f"frozen-{joint_digest(sorted(digests.items()))}.npz", [*digests])


def store_once(frozen: FrozenWeights, weights: Weights) -> None:
    if frozen.path.exists():
        return
    with atomic_file(frozen.path, binary=True) as file, zipfile.ZipFile(file, "w") as archive:
        for name in frozen:
            add_array(archive, name, weights[name])
    log.info("The frozen weights are stored once, in %s.", frozen.path)


def add_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.save(member, array, allow_pickle=False)
