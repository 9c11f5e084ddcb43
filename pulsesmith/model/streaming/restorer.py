"""The baseline restorer, which the front end and the FIR share."""

from pulsesmith.model.streaming.front_end import BLOCK_BITS, HEIGHT_RANGE


class BaselineRestorer:
    """A moving average of a stream's idle blocks, measured from the rail opposite to the pulses' direction.

    An idle block moves the average by 2^-`smoothing` of the distance to the block's mean. After `timeout` blocks with a
    high sample and no idle block between them, the average restarts from the last block.
    """

    def __init__(self, smoothing: int, timeout: int) -> None:
        self._smoothing, self._timeout = smoothing, timeout
        # Until the first block has given a baseline, no sample is above it.
        self.level = self._next_level = HEIGHT_RANGE.high
        self._average = 0
        self._high_block_count = timeout

    def add_block(self, block_sum: int, *, was_armed: bool, has_high_sample: bool) -> None:
        """Update the average with one block. `level` changes one block later, which gives hardware time to compute it.

        Args:
            block_sum: The sum of the block's samples.
            was_armed: Whether the trigger was armed at the start of the block.
            has_high_sample: Whether a sample of the block is high. An armed block without one is idle.
        """
        self.level = self._next_level
        self._high_block_count += has_high_sample
        if self._high_block_count >= self._timeout:
            self._average = block_sum << self._smoothing
        elif was_armed and not has_high_sample:
            self._average += block_sum - (self._average >> self._smoothing)
        else:
            return
        self._high_block_count = 0
        # Round down, unlike elsewhere, so that comparisons with the threshold match those of the exact baseline.
        self._next_level = self._average >> BLOCK_BITS + self._smoothing
