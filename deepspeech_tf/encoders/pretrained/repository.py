"""The files of one model, in a folder or at one commit on the hub."""

import abc
import json
from pathlib import Path
from typing import Any

from deepspeech_tf.errors import UserError

CONFIG_FILE = "config.json"


class Repository(abc.ABC):
    name: str
    commit: str | None = None

    @abc.abstractmethod
    def find(self, *filenames: str) -> Path | None:
        """The first of these files that the model has, preferring any that is on disk."""

    @abc.abstractmethod
    def download_size(self, *filenames: str) -> int | None:
        """The bytes that `find` would download, or None if that is unknown or there is no file."""

    def has(self, filename: str) -> bool:
        """It downloads nothing."""
        return self.download_size(filename) is not None

    def fetch(self, *filenames: str) -> Path:
        path = self.find(*filenames)
        if path is None:
            raise UserError(
                f"{self.name} has no {' or '.join(filenames)}. Name a whole model, as "
                "transformers' save_pretrained writes it."
            )
        return path


class LocalRepository(Repository):
    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path.resolve()), path.resolve()

    def find(self, *filenames: str) -> Path | None:
        return next((self._path / n for n in filenames if (self._path / n).is_file()), None)

    def download_size(self, *filenames: str) -> int | None:
        return 0 if self.find(*filenames) else None


class HubRepository(Repository):
    """The cache is asked first, so a branch stays at the commit that was last downloaded."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.commit = name, revision
        self.commit = self.fetch(CONFIG_FILE).parent.name

    def download_size(self, *filenames: str) -> int | None:
        import huggingface_hub as hub

        cached = (hub.try_to_load_from_cache(self.name, n, revision=self.commit) for n in filenames)
        if any(isinstance(path, str) for path in cached):
            return 0
        try:
            url = hub.hf_hub_url(self.name, filenames[0], revision=self.commit)
            return hub.get_hf_file_metadata(url).size
        except Exception:  # The download itself will say what is wrong, if anything is.
            return None

    def find(self, *filenames: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub import errors

        try:
            cached = {
                filename: hub.try_to_load_from_cache(self.name, filename, revision=self.commit)
                for filename in filenames
            }
            for path in cached.values():
                if isinstance(path, str):
                    return Path(path)
            # The cache also remembers which files do not exist.
            for filename in (filename for filename, path in cached.items() if path is None):
                try:
                    return Path(hub.hf_hub_download(self.name, filename, revision=self.commit))
                except errors.RemoteEntryNotFoundError:
                    continue
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            raise UserError(
                f"{self.name} is neither a folder nor a model that you may read on the Hugging "
                "Face hub. Check the name; for a private or gated model, run `hf auth login`."
            ) from error
        except errors.RevisionNotFoundError as error:
            raise UserError(
                f"{self.name} has no revision {self.commit}. Check what follows the @."
            ) from error
        except Exception as error:  # Its HTTP and Xet clients raise errors with no common base.
            raise UserError(
                f"Cannot download {filenames[0]} of {self.name}: {first_line(error)} Check the "
                "network and the free disk space and try again, or name a folder that holds "
                "the model."
            ) from error
        return None


def open_repository(name: str) -> Repository:
    """`name` is a folder or HUB_NAME[@REVISION]."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return LocalRepository(folder)
    if folder.exists() or folder.anchor or name.startswith((".", "~")):
        raise UserError(f"{name} is not a folder. Name the folder that holds {CONFIG_FILE}.")
    hub_name, _, revision = name.partition("@")
    return HubRepository(hub_name, revision or None)


def read_json(path: Path | None) -> dict[str, Any]:
    """The object in a file, which is empty if there is no file."""
    if path is None:
        return {}
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(path, first_line(error)) from error
    if not isinstance(value, dict):
        raise damaged(path, "It holds no JSON object.")
    return value


def damaged(path: Path, reason: str) -> UserError:
    # In the hub's cache a file is a link, and deleting only the link would bring it back.
    return UserError(
        f"Cannot read {path}: {reason} Delete {path.resolve()} and download or copy it again."
    )


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
