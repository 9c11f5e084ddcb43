"""The reference implementation of the front end: from ADC words, in blocks of any size, to records."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model.input import Input, Records
from pulsesmith.model.results import CLIPPED, PILED_UP
from pulsesmith.model.streaming.front_end import FIRST_RESTORED_SAMPLE, RESTORER_BLOCK_LENGTH, FrontEnd
from pulsesmith.model.streaming.restorer import BaselineRestorer
from pulsesmith.model.streaming.thresholds import Thresholds


class CapturedRecords(NamedTuple):
    """Records from a stream, with the front end's measurements of each."""

    records: Records
    time: NDArray[np.int64]
    """The index in the stream of the sample that triggered the record."""
    height: NDArray[np.int64]
    """The record's maximum, measured from the baseline at the trigger."""
    reason: NDArray[np.uint8]
    """`CLIPPED`; otherwise `PILED_UP` if another pulse starts within the record; otherwise 0."""


class Trigger:
    """The state of a front end. It processes complete blocks, so up to 31 words are buffered until the next call.

    Samples and the baseline are stored as their distance from the rail opposite to the pulses' direction.

    Args:
        front_end: The parameters.
        model_input: The record length and the ADC.
        sign: 1 for positive pulses, or -1 for negative pulses.
        restored_baseline: If set, each record is shifted so that its baseline equals this code.
    """

    def __init__(
        self, front_end: FrontEnd, model_input: Input, sign: int, restored_baseline: int | None = None
    ) -> None:
        self._front_end, self._input, self._sign, self._restored_baseline = (
            front_end,
            model_input,
            sign,
            restored_baseline,
        )
        self._rail = model_input.adc.range[sign < 0]
        self.sample_count = 0
        """The number of samples in all processed blocks."""
        self.live_count = 0
        """The number of those samples at which a pulse would have triggered."""
        self.missed_count = 0
        """The number of pulses that did not trigger."""
        self._buffer: NDArray[np.int32] = np.empty(0, np.int32)
        self._buffer_start = 0
        self._restorer = BaselineRestorer(front_end.smoothing, front_end.reacquire_timeout)
        self._is_high = False
        self._arm_time, self._hold_off_end = front_end.first_armed, 0
        # For each record that is not yet complete: its time, its baseline, and whether it is piled up.
        self._pending_records: list[list[int]] = []

    @property
    def baseline(self) -> int | None:
        """The current baseline as a raw code, or None until it has settled."""
        return self._rail + self._sign * self._restorer.level if self.sample_count >= FIRST_RESTORED_SAMPLE else None

    def push(self, words: NDArray[Any], thresholds: Thresholds) -> CapturedRecords:
        """Process `words` with `thresholds`, and return the records that they complete."""
        codes = self._front_end.coding.decode_words(words, self._input.adc).astype(np.int32)
        self._buffer = np.concatenate([self._buffer, self._sign * (codes - self._rail)])
        new_samples = self._buffer[self.sample_count - self._buffer_start :]
        blocks = new_samples[: len(new_samples) // RESTORER_BLOCK_LENGTH * RESTORER_BLOCK_LENGTH].reshape(
            -1, RESTORER_BLOCK_LENGTH
        )
        threshold = thresholds.threshold
        for index, (block_sum, peak) in enumerate(
            zip(blocks.sum(axis=1).tolist(), blocks.max(axis=1).tolist(), strict=True)
        ):
            was_armed, has_high_sample = self._arm_time <= self.sample_count, False
            if self._is_high or peak > self._restorer.level + threshold:
                has_high_sample = self._scan_block(blocks[index].tolist(), thresholds)
            else:
                self.live_count += (
                    RESTORER_BLOCK_LENGTH
                    if was_armed
                    else max(self.sample_count + RESTORER_BLOCK_LENGTH - self._arm_time, 0)
                )
            self._restorer.add_block(block_sum, was_armed=was_armed, has_high_sample=has_high_sample)
            self.sample_count += RESTORER_BLOCK_LENGTH
        return self._pop_complete_records()

    def _scan_block(self, block: list[int], thresholds: Thresholds) -> bool:
        """Run the trigger on each sample of `block`, and return whether any sample was high."""
        level = self._restorer.level
        rising_level, falling_level = (
            level + thresholds.threshold,
            level + min(thresholds.release, thresholds.threshold),
        )
        has_high_sample = False
        for time, sample in enumerate(block, self.sample_count):
            self.live_count += time >= self._arm_time
            was_high, self._is_high = self._is_high, sample > (falling_level if self._is_high else rising_level)
            if self._is_high:
                if not was_high and time >= self._hold_off_end:
                    self._handle_pulse(time, thresholds)
                self._arm_time, has_high_sample = max(self._arm_time, time + 1 + self._front_end.pre_trigger), True
        return has_high_sample

    def _handle_pulse(self, time: int, thresholds: Thresholds) -> None:
        length = self._input.record_length
        if time >= self._arm_time:
            self._pending_records.append([time, self._restorer.level, False])
        else:
            self.missed_count += 1
            if self._pending_records and time < self._pending_records[-1][0] - self._front_end.pre_trigger + length:
                self._pending_records[-1][2] = True
        self._hold_off_end = time + thresholds.hold_off
        self._arm_time = max(self._arm_time, time + max(length, thresholds.hold_off, thresholds.dead_time))

    def _pop_complete_records(self) -> CapturedRecords:
        length, pre_trigger, adc = self._input.record_length, self._front_end.pre_trigger, self._input.adc
        complete_records = [row for row in self._pending_records if row[0] - pre_trigger + length <= self.sample_count]
        del self._pending_records[: len(complete_records)]
        time, level, pile_up_flags = np.array(complete_records, dtype=np.int64).reshape(-1, 3).T
        samples = self._buffer[(time - pre_trigger - self._buffer_start)[:, None] + np.arange(length)]
        buffer_start = max(self.sample_count - length, 0)
        self._buffer, self._buffer_start = self._buffer[buffer_start - self._buffer_start :].copy(), buffer_start

        peak, saturation = samples.max(axis=1), self._front_end.saturation
        is_clipped = peak >= (np.inf if saturation is None else self._sign * (saturation - self._rail))
        reason = np.select([is_clipped, pile_up_flags > 0], [CLIPPED, PILED_UP], 0).astype(np.uint8)
        if self._restored_baseline is None:
            codes = self._rail + self._sign * samples
        else:
            codes = np.clip(self._restored_baseline + self._sign * (samples - level[:, None]), *adc.range)
        return CapturedRecords(codes.astype(adc.dtype), time, peak - level, reason)
