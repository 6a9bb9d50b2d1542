"""A model's tensors under their own names, from safetensors or PyTorch files, whole or sharded."""

import functools
import hashlib
import importlib.util
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
import numpy as np

from deepspeech_tf.encoders.pretrained.repository import Repository, damaged, first_line, read_json
from deepspeech_tf.errors import UserError

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_MISMATCH = "Check that config.json and the weights are of the same model."
Shape = tuple[int, ...]


class SafetensorsFile:
    def __init__(self, path: Path) -> None:
        import safetensors

        # Each read opens the file anew, as pages that stay mapped would count as our memory.
        self._open = functools.partial(safetensors.safe_open, path, "numpy")
        try:
            with self._open() as file:
                slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
                self.shapes = {
                    name: tuple(tensor.get_shape())
                    for name, tensor in slices.items()
                    if tensor.get_dtype() in ("F64", "F32", "F16", "BF16")
                }
        except (OSError, safetensors.SafetensorError) as error:
            raise damaged(path, first_line(error)) from error

    def read(self, name: str) -> np.ndarray:
        with self._open() as file:
            return file.get_tensor(name).astype(np.float32, copy=False)


class PyTorchFile:
    def __init__(self, path: Path) -> None:
        import torch

        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            self._tensors: dict[str, Any] = {
                name: tensor for name, tensor in stored.items() if tensor.is_floating_point()
            }
        except Exception as error:  # Unpickling can raise anything.
            raise damaged(path, "It is damaged, or holds more than plain tensors.") from error
        self.shapes = {name: tuple(tensor.shape) for name, tensor in self._tensors.items()}

    def read(self, name: str) -> np.ndarray:
        return self._tensors[name].detach().float().numpy()


class Tensors:
    """The floating-point tensors. A shard is downloaded when one of its tensors is asked for."""

    def __init__(self, repository: Repository, language: str | None) -> None:
        self._repository = repository
        self._files: dict[str, SafetensorsFile | PyTorchFile] = {}
        path = _find_readable(repository, *WEIGHT_FILES)
        if path is None:
            raise UserError(
                f"{repository.name} has no model.safetensors or pytorch_model.bin. Name a whole "
                "model, as transformers' save_pretrained writes it."
            )
        if path.suffix == ".json":
            self._filenames = _read_index(path)
        else:
            self._filenames = dict.fromkeys(self._file(path.name).shapes, path.name)
        if language is not None:
            names = f"adapter.{language}.safetensors", f"adapter.{language}.bin"
            adapter = _find_readable(repository, *names)
            if adapter is None:
                raise UserError(
                    f"{repository.name} has no adapter for the language {language!r}. Its model "
                    "card lists the codes, which have three letters, as in amh."
                )
            self._filenames |= dict.fromkeys(self._file(adapter.name).shapes, adapter.name)

    def __contains__(self, name: str) -> bool:
        return name in self._filenames

    def shape(self, name: str) -> Shape:
        shapes = self._file(self._filenames[name]).shapes if name in self else {}
        if name not in shapes:
            raise UserError(
                f"{self._repository.name} lacks the floating-point tensor {name}. {_MISMATCH}"
            )
        return shapes[name]

    def check(self, name: str, shape: Shape) -> None:
        if self.shape(name) != shape:
            raise UserError(
                f"In {self._repository.name}, {name} has the shape {list(self.shape(name))} "
                f"instead of {list(shape)}. {_MISMATCH}"
            )

    def read(self, name: str) -> np.ndarray:
        """As float32."""
        values = self._file(self._filenames[name]).read(name)
        if not np.isfinite(values).all():
            path = self._repository.fetch(self._filenames[name])
            raise damaged(path, f"{name} has values that are not finite.")
        return values

    def digest(self) -> str:
        digest = hashlib.sha256()
        for filename in sorted(set(self._filenames.values())):
            with self._repository.fetch(filename).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _file(self, filename: str) -> SafetensorsFile | PyTorchFile:
        if filename not in self._files:
            kind = SafetensorsFile if filename.endswith(".safetensors") else PyTorchFile
            self._files[filename] = kind(self._repository.fetch(filename))
        return self._files[filename]


def _find_readable(repository: Repository, *filenames: str) -> Path | None:
    """As `find`, but it downloads no PyTorch file that could not be read."""
    if importlib.util.find_spec("torch"):
        return repository.find(*filenames)
    path = repository.find(*(name for name in filenames if ".bin" not in name))
    unreadable = (name for name in filenames if ".bin" in name and repository.has(name))
    if path is None and (name := next(unreadable, None)):
        raise UserError(
            f"{repository.name} has only {name}, which needs PyTorch to be read. Run `pip install "
            "torch`, or name a revision that has safetensors, as in "
            "facebook/wav2vec2-xls-r-300m@refs/pr/2."
        )
    return path


def _read_index(path: Path) -> dict[str, str]:
    """The shard of each tensor."""
    shards = read_json(path).get("weight_map")
    if not isinstance(shards, dict) or any(Path(str(s)).name != s for s in shards.values()):
        raise damaged(path, 'Its "weight_map" must name files of the same folder.')
    return shards
