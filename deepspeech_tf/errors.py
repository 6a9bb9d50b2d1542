"""Errors that a user can act on."""


class UserError(Exception):
    """Something the user must fix. The message names the file, line or flag, and the cure."""


class TrainingStopped(Exception):
    """A signal ended training after a checkpoint was saved. The same call resumes it."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. Run the same command to continue.")
        self.signal_number = signal_number
        self.step = step
