"""The ways in which a call to a model fails."""

from typing import ClassVar, Literal, TypeAlias

FaultKind: TypeAlias = Literal[
    "transient", "rate_limited", "no_reply", "lost", "unsent", "permanent", "rejected", "unusable"
]
# The faults that may be billed, and those that stop a run.
BILLED_FAULTS, FATAL_FAULTS = ("no_reply", "lost", "unusable"), ("permanent", "unusable")


class ModelError(Exception):
    """A model call failed. `kind` names the failure in messages between actors."""

    kind: ClassVar[FaultKind]

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class TransientError(ModelError):
    """A failure that may clear by itself, such as a dropped connection. The call is retried.

    Args:
        message: What went wrong.
        retry_after: The seconds that the server asks us to wait, if it says.
    """

    kind: ClassVar[FaultKind] = "transient"


class RateLimitError(TransientError):
    """The server is limiting the rate of calls. The call is retried, and the run slows down."""

    kind = "rate_limited"


class NoReplyError(TransientError):
    """The call went out and no whole reply came back, so it may be billed all the same."""

    kind = "no_reply"


class CallLostError(TransientError):
    """The process that held the call is gone."""

    kind = "lost"


class PermanentError(ModelError):
    """A failure that every later call would meet too. The run stops with its message."""

    kind: ClassVar[FaultKind] = "permanent"


class RejectedError(PermanentError):
    """The server will not take the request as it is."""

    kind = "rejected"


class UnusableReplyError(PermanentError):
    """A reply was billed, but is not what the arm asks for, and later ones would not be either."""

    kind = "unusable"
