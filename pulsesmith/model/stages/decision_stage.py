"""The interface of a decision stage, which turns conditioned pulses into labels and scores."""

from abc import abstractmethod
from typing import ClassVar, Protocol

import numpy as np

from pulsesmith.model.arithmetic import Floats, Range
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.input import Input
from pulsesmith.model.results import Results
from pulsesmith.model.stages.conditioning import ConditionedPulses, Conditioning
from pulsesmith.model.stages.dense import Dense
from pulsesmith.model.stages.feature_stage import FeatureStage
from pulsesmith.model.streaming.front_end import FrontEnd


class Pipeline(Protocol):
    """The stages before the decision. `Model` implements this protocol, and documents its members."""

    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def input(self) -> Input: ...
    @property
    def front_end(self) -> FrontEnd | None: ...
    @property
    def conditioning(self) -> Conditioning: ...
    @property
    def features(self) -> FeatureStage: ...
    @property
    def layers(self) -> tuple[Dense, ...]: ...
    def compute_layer_ranges(self) -> list[list[Range]]: ...
    def compute_activations(self, pulse: ConditionedPulses) -> list[Floats]: ...


class DecisionStage(FrozenModel):
    """The base class of decision stages. A subclass declares a literal `kind`, which selects its emitters."""

    result_type: ClassVar[np.dtype[np.void]]
    """The dtype of the result of one record."""

    @abstractmethod
    def validate_pipeline(self, pipeline: Pipeline) -> None:
        """Raise `ValueError` if this stage cannot follow `pipeline`, or if an ADC input could overflow either."""

    @abstractmethod
    def write_results(self, pipeline: Pipeline, pulse: ConditionedPulses, results: Results) -> None:
        """Classify the events of `pulse` with `pipeline`, into the zero-initialised array `results`."""

    @abstractmethod
    def describe_size(self, pipeline: Pipeline) -> str:
        """Return a few words on the size of the classifier that this stage forms with `pipeline`."""
