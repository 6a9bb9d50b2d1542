"""Writing checkpoints while training goes on."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from deepspeech_tf.artifacts import checkpoints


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

    def start(self, checkpoint: checkpoints.Checkpoint) -> None:
        """Nothing in `checkpoint` may change afterwards."""
        self.wait()
        self._writing = self._thread.submit(
            checkpoints.write, self._folder, checkpoint, self._max_to_keep
        )

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def raise_if_failed(self) -> None:
        if self._writing and self._writing.done():
            self.wait()
