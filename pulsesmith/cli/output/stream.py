"""Descriptions of a front end and of a stream's counters."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulsesmith.model import Counts, FrontEnd


def format_front_end(front_end: FrontEnd) -> str:
    """Return the trigger settings of `front_end`, as a phrase that follows "The trigger fires"."""
    return (
        f"above {front_end.threshold} codes, released at {front_end.release}, with a hold-off of {front_end.hold_off} "
        f"and a pre-trigger of {front_end.pre_trigger} samples"
    )


def format_live_time(sample_count: int, live_sample_count: int, missed_count: int, sample_rate_hz: float) -> str:
    """Return one line about a stream's live time.

    Args:
        sample_count: The length of the stream.
        live_sample_count: The number of samples at which a pulse would have triggered.
        missed_count: The number of pulses that arrived during dead time.
        sample_rate_hz: The sample rate.
    """
    live_fraction, duration_s = live_sample_count / max(sample_count, 1), sample_count / sample_rate_hz
    return f"Live time: {live_fraction:.2%} of {duration_s:.4g} s. Pulses missed during dead time: {missed_count:,}."


def format_stream_counts(counts: Counts, class_names: tuple[str, ...]) -> str:
    """Return two lines with the live time of `counts` and its event rate for each of `class_names`."""
    rates = ", ".join(f"{rate:,.5g} {name}" for name, rate in zip(class_names, counts.rates_hz, strict=True))
    live_time = format_live_time(counts.samples, counts.live, counts.missed, counts.sample_rate_hz)
    return f"{live_time}\nRates in Hz, corrected for dead time and pile-up: {rates}"
