"""The defaults of a connection. The command line imports them, so this module imports nothing."""

DEFAULT_BAUD_RATE = 921_600
DEFAULT_TIMEOUT_S = 5.0
