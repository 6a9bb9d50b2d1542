"""One line of the doctor's report."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Finding:
    """It is a failure if it has a `cure`."""

    subject: str
    detail: str
    cure: str = ""

    def __str__(self) -> str:
        line = f"{'FAIL' if self.cure else 'ok':<5}{self.subject}: {self.detail}"
        return f"{line}\n     Likely cure: {self.cure}" if self.cure else line
