"""The public function `upload`."""

from pulsesmith.device.client import Instrument
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Model, load
from pulsesmith.protocol.defaults import DEFAULT_BAUD_RATE, DEFAULT_TIMEOUT_S
from pulsesmith.protocol.description import Description


def upload(
    model: Model | PathLike, url: str, *, timeout: float = DEFAULT_TIMEOUT_S, baud_rate: int = DEFAULT_BAUD_RATE
) -> Description:
    """Load a model's parameters into a running instrument, which keeps them until its next reset.

    The instrument switches between two events, and continues its acquisition. A failed upload changes nothing.

    Args:
        model: A model from `train(..., like=...)`, or the path of its file.
        url: The instrument's pyserial URL, such as "/dev/ttyACM0" or "socket://127.0.0.1:5025".
        timeout: The seconds for which a request may remain unanswered.
        baud_rate: The rate of a UART. USB ports and sockets ignore it.

    Returns:
        The instrument's new description, whose `model_hash` is that of `model`.

    Raises:
        PulsesmithError: The instrument is unreachable, was generated without `loadable`, or has another structure.
    """
    model = model if isinstance(model, Model) else load(model)
    with Instrument(url, timeout_s=timeout, baud_rate=baud_rate) as instrument:
        return instrument.upload(model)
