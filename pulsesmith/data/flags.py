"""Event flags that a digitizer sets. The bits are those of CAEN CoMPASS."""

# The gap that precedes an event of `monitor`: an ADC overrun, a reset of the instrument, or dropped events.
AFTER_DEAD_TIME, AFTER_TIME_RESET, AFTER_FULL_MEMORY = 0x1, 0x4, 0x10
SATURATED = 0x400
PILE_UP = 0x8000
# Marker records without an event: time stamp rollover or reset, loss of clock lock, overheating, ADC shutdown.
FAKE = 0x8 | 0x80000 | 0x100000 | 0x200000
# The flags that --skip-flagged drops. 0x80 is excluded, because real events have it without any clipping.
DISTORTED = SATURATED | PILE_UP

NAMES = {"pile-up": PILE_UP, "input saturated": SATURATED, "saturated in the gate": 0x80}
