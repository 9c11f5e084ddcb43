"""The ADC of the Red Pitaya STEMlab 125-14, and the models that can run on it."""

from pulsesmith.errors import PulsesmithError
from pulsesmith.targets.target import GenerateRequest

ADC_BITS = 14
SAMPLE_RATE_HZ = 125e6
# The package pins of each input, from the lowest bit up. Two more pins of each input are reserved for a 16-bit ADC.
DATA_PINS = (
    "Y17 W16 Y16 W15 W14 Y14 W13 V12 V13 T14 T15 V15 T16 V16",
    "R18 P16 P18 N17 R19 T20 T19 U20 V20 W20 W19 Y19 W18 Y18",
)
_OVERLAY_ADVICE = "For records from memory under PYNQ, use --board red-pitaya-pynq"


def validate_request(request: GenerateRequest) -> None:
    """Raise `PulsesmithError` unless the core that `request` describes can process the on-board ADC's stream."""
    model = request.model
    sample_rate_hz, bits = model.input.sample_rate_hz, model.input.adc.bits
    if (sample_rate_hz, bits) != (SAMPLE_RATE_HZ, ADC_BITS):
        # Training assumes 16 bits if the recording does not state its width.
        recording_advice = f", or with --adc-bits {ADC_BITS} if the board recorded the data"
        raise PulsesmithError(
            f"the model is for {bits} bits at {sample_rate_hz / 1e6:g} MS/s, but the Red Pitaya's inputs have "
            f"{ADC_BITS} bits at {SAMPLE_RATE_HZ / 1e6:g} MS/s: train it with "
            f"--target-rate {SAMPLE_RATE_HZ / 1e6:g}MHz --target-bits {ADC_BITS}"
            f"{recording_advice if sample_rate_hz == SAMPLE_RATE_HZ else ''}. {_OVERLAY_ADVICE}"
        )
    if not model.stream_front_end:
        raise PulsesmithError(
            "the model has no front end, which the Red Pitaya's inputs need to trigger: train it with --front-end. "
            + _OVERLAY_ADVICE
        )
    if request.samples_per_clock not in (None, 1):
        raise PulsesmithError(
            f"--samples-per-clock is {request.samples_per_clock}, but the Red Pitaya's inputs deliver 1. "
            + _OVERLAY_ADVICE
        )
