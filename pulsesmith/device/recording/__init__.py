"""Output files that grow during an acquisition, and are valid whenever the process is killed."""
