"""Errors meant for a person: each gives the cause and the next step."""


class HangdocError(Exception):
    """Bad usage or input. The command line prints it without a traceback."""

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause}\n{self.next_step}" if self.next_step else self.cause
