"""Models and ADC signals for the Red Pitaya's inputs."""

import numpy as np

from pulsesmith.model import Model


def set_sample_rate(model, sample_rate_hz=125e6):
    """Return `model` with `sample_rate_hz`."""
    document = model.model_dump(exclude_defaults=True)
    return Model.model_validate(document | {"input": document["input"] | {"sample_rate_hz": sample_rate_hz}})


def generate_input_codes(model, pulse_count, mean_spacing):
    """Return a row of ADC codes for each input, with `pulse_count` pulses that can pile up and clip.

    Every second pulse is on both inputs, at the same time.
    """
    rng, (low, high) = np.random.default_rng(0), model.input.adc.range
    length, sign = pulse_count * mean_spacing, model.conditioning.sign
    starts = rng.integers(0, length, (2, pulse_count))
    starts[1, ::2] = starts[0, ::2]
    signal = rng.normal(0, 3, (2, length))
    for (row, _), start in np.ndenumerate(starts):
        shape = np.exp(-np.arange(40) / rng.uniform(1, 6))
        signal[row, (start + np.arange(40)) % length] += np.exp(rng.uniform(6, 9.2)) * shape
    return np.clip((low + high) / 2 + sign * signal, low, high).astype(model.input.adc.dtype)
