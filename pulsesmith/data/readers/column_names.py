"""The names by which columns and arrays are identified as labels, pulses, channels and boards."""

import re

LABEL_NAMES = ("label", "labels", "class")
PULSES_NAME = re.compile(r"samples|waveforms?|pulses|traces", re.IGNORECASE)
_NUMBER_SUFFIX = r"(?:[ _.]*(?:#|id|idx|index|n|no|nr|num|number)\.?)?"
CHANNEL_NAME = re.compile(rf"(?:ch|chn|chan|channels?|kanal|canale?|voie){_NUMBER_SUFFIX}", re.IGNORECASE)
BOARD_NAME = re.compile(rf"board{_NUMBER_SUFFIX}", re.IGNORECASE)
