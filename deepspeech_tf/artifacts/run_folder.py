"""The folder of a training run: its lock, its `config.json`, and the names of the rest."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from deepspeech_tf.artifacts.migrations import FORMAT_VERSION, upgraded
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.atomic import explain_write_errors
from deepspeech_tf.storage.tables import write_json

log = logging.getLogger(__name__)

CONFIG_FILE = "config.json"
METRICS_FILE = "metrics.jsonl"
TENSORBOARD_FOLDER = "tensorboard"
REJECTED_FILE = "rejected.csv"
CACHE_FOLDER = "cache"


@contextlib.contextmanager
def locked(folder: Path, flag: str = "checkpoint_dir") -> Iterator[None]:
    """Hold the folder for one trainer. The kernel lets go however the process dies."""
    with contextlib.ExitStack() as stack:
        with explain_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".lock").touch()
        try:
            stack.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
        except filelock.Timeout:
            raise UserError(
                f"Another trainer is using --{flag}={folder}: stop it, or choose another folder."
            ) from None
        except (OSError, NotImplementedError) as error:
            log.warning("%s cannot be locked (%s): run one trainer on it.", folder, error)
        yield


def write_settings(folder: Path, settings: dict[str, Any]) -> None:
    write_json(folder / CONFIG_FILE, {"format_version": FORMAT_VERSION, **settings})


def read_settings(folder: Path) -> dict[str, Any]:
    """Those of the run's latest start, or none."""
    path = folder / CONFIG_FILE
    try:
        return upgraded("config", json.loads(path.read_bytes()), path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} cannot be read ({error}): correct it, or remove it and give the run's flags."
        ) from error
