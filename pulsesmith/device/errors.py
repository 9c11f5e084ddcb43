"""The errors of the connection to an instrument."""

from typing import Self

from pulsesmith.errors import PulsesmithError
from pulsesmith.protocol.messages import StatusCode


class ConnectionLostError(PulsesmithError):
    """The port cannot be opened, has closed, or does not respond. After `reconnect`, an acquisition continues."""


class AcquisitionLostError(PulsesmithError):
    """The instrument no longer has this client's acquisition: it was reset, or another host started one."""

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Return the error for the instrument at `url`."""
        return cls(f"{url} was reset, or another host has started an acquisition")


class RequestError(PulsesmithError):
    """The instrument has rejected a request."""

    def __init__(self, message: str, status: int = StatusCode.BAD_VALUE) -> None:
        super().__init__(message)
        self.status = status
        """The `StatusCode` of the response."""
