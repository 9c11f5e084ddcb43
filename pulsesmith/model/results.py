"""The dtypes of a model's results, and the rejection reasons."""

import numpy as np
from numpy.typing import NDArray

type Results = NDArray[np.void]

RESULT = np.dtype([("score", "<i4"), ("charge", "<i4"), ("label", "u1"), ("reason", "u1")])
FIR_RESULT = np.dtype([*RESULT.descr, ("height", "<u2")])
# A pulse in a stream, and also the 128-bit word in which every FPGA core sends a result.
EVENT = np.dtype([*FIR_RESULT.descr, ("time", "<u4")])
# The event type of `Stream` and of the generated C, whose time does not wrap.
STREAM_EVENT = np.dtype([*FIR_RESULT.descr, ("time", "<u8")])

# The names of the codes in a result's `reason`. Code 0 means that the event was not rejected.
REASONS = ("", "other", "too-small", "clipped", "piled-up", "out-of-window")
OTHER, TOO_SMALL, CLIPPED, PILED_UP, OUT_OF_WINDOW = range(1, len(REASONS))
REJECTED = "rejected"


def select_fields(events: Results, dtype: np.dtype[np.void]) -> Results:
    """Return a copy of `events` that has only the fields of `dtype`."""
    selected_events: Results = events[list(dtype.names or ())].astype(dtype)
    return selected_events
