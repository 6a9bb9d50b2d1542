"""Errors that a user can act on."""


class UserError(Exception):
    """Something the user must fix. The message names the file, line or flag, and the cure."""


class TrainingStopped(Exception):
    """A signal ended training after a checkpoint was saved. The same call resumes it."""

    def __init__(self, signal_number: int, step: int | None = None) -> None:
        where = "before training began" if step is None else f"and saved at step {step}"
        super().__init__(f"Stopped {where}. Run the same command to continue.")
        self.signal_number = signal_number
