"""The registry of the boards for C targets."""

from pulsesmith.targets.mcu.boards.linux import LINUX
from pulsesmith.targets.mcu.boards.mps2 import MPS2_AN386
from pulsesmith.targets.mcu.boards.pico import PICO_BOARDS

INSTRUMENT_BOARDS = {board.name: board for board in (*PICO_BOARDS, MPS2_AN386, LINUX)}
