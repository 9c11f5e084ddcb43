"""The HLS core of the simulated board. A beat is a pair of its TDATA and its TLAST."""

import numpy as np

from pulsesmith.model import EVENT
from pulsesmith.targets.zynq.interface import list_registers


class ReferenceCore:
    """The port behaviour of an HLS core, computed by the model's reference. Only a reset discards a partial record."""

    def __init__(self, model):
        self.model = model
        self.registers = {register.offset: register.reset_value for register in list_registers(model)}
        self.reset()

    def reset(self):
        self.beats, self.results = [], []

    def read(self, offset):
        return self.registers[offset]

    def run(self, cycle_count, beats, max_result_count):
        """Return the number of `beats` that the core accepts, and at most `max_result_count` result beats."""
        beats = [] if self.results else beats
        self.beats += beats
        record_length = self.model.input.record_length
        if complete_beat_count := len(self.beats) // record_length * record_length:
            samples, tlast_flags = (
                np.array(self.beats[:complete_beat_count], np.uint16).reshape(-1, record_length, 2).transpose(2, 0, 1)
            )
            results = self.model.reference(samples.astype(self.model.input.adc.dtype))
            words = [result.tobytes().ljust(EVENT.itemsize, b"\0") for result in results]
            self.beats, self.results = (
                self.beats[complete_beat_count:],
                list(zip(words, tlast_flags[:, -1], strict=True)),
            )
        output_beats, self.results = self.results[:max_result_count], self.results[max_result_count:]
        return len(beats), output_beats
