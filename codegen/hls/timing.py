"""Latency estimates of HLS processes.

C simulation cannot measure latency. The estimates only size FIFOs and select dividers, so an error in them affects
throughput and never a result.
"""

# The clock cycles allowed for the pipeline registers of one process, and for a process that contains a divider.
PROCESS_CYCLES = 16
DIVIDER_CYCLES = 72


def divide_ceiling(dividend: int, divisor: int) -> int:
    """Return `dividend / divisor`, rounded up."""
    return -(-dividend // divisor)
