"""The folder of a training run: its lock, and the names of what it holds."""

import contextlib
import fcntl
import logging
from collections.abc import Iterator
from pathlib import Path

from deepspeech_tf.errors import UserError
from deepspeech_tf.files import PARTIAL_SUFFIX, explain_write_errors

log = logging.getLogger(__name__)

METRICS_FILE = "metrics.jsonl"
TENSORBOARD_FOLDER = "tensorboard"
REJECTED_FILE = "rejected.csv"
CACHE_FOLDER = "cache"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder for one trainer. The kernel lets go however the process dies."""
    with contextlib.ExitStack() as stack:
        with explain_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(open(folder / ".lock", "a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"Another trainer is using --checkpoint_dir={folder}: stop it, or choose another "
                "folder."
            ) from None
        except OSError as error:
            log.warning("%s cannot be locked (%s): run one trainer on it.", folder, error.strerror)
        for place in (folder, folder / TENSORBOARD_FOLDER, folder / CACHE_FOLDER):
            for left_by_a_kill in place.glob(f".*{PARTIAL_SUFFIX}"):
                left_by_a_kill.unlink(missing_ok=True)
        yield
