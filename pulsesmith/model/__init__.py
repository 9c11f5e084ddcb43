"""The integer model: its stages, their value ranges, its file format and its reference implementation."""

from pulsesmith.model.arithmetic import Floats, Indices, Range
from pulsesmith.model.input import Adc, Input, Records
from pulsesmith.model.model import Model, load
from pulsesmith.model.results import EVENT, REASONS, RESULT, Results
from pulsesmith.model.stages.conditioning import Baseline, Conditioning, Window
from pulsesmith.model.stages.decision import Decision
from pulsesmith.model.stages.dense import Dense
from pulsesmith.model.stages.fir import Fir
from pulsesmith.model.stages.gates import Gates
from pulsesmith.model.stages.samples import Samples
from pulsesmith.model.stages.spectrum import Spectrum
from pulsesmith.model.streaming.front_end import Coding, FrontEnd
from pulsesmith.model.streaming.stream import Counts, Stream
from pulsesmith.model.streaming.thresholds import Thresholds

__all__ = [
    "EVENT",
    "REASONS",
    "RESULT",
    "Adc",
    "Baseline",
    "Coding",
    "Conditioning",
    "Counts",
    "Decision",
    "Dense",
    "Fir",
    "Floats",
    "FrontEnd",
    "Gates",
    "Indices",
    "Input",
    "Model",
    "Range",
    "Records",
    "Results",
    "Samples",
    "Spectrum",
    "Stream",
    "Thresholds",
    "Window",
    "load",
]
