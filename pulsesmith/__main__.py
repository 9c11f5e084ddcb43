"""The entry point of `python -m pulsesmith`."""

from pulsesmith.cli import main

main()
