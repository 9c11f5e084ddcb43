"""The interfaces through which stages contribute to the viper module."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from pulsesmith.codegen.micropython.tables import Table
from pulsesmith.model import Model
from pulsesmith.model.stages.feature_stage import FeatureStage


class StageEmitter[Stage]:
    """The tables, workspace and template of one stage."""

    template: ClassVar[str]

    def __init__(self, stage: Stage, model: Model) -> None:
        self.stage, self.model = stage, model

    @property
    def workspace_arrays(self) -> dict[str, int]:
        """The length in words of each array that the stage needs. The constant `_<key>` is its byte offset."""
        return {}

    @property
    def needs_log_charge(self) -> bool:
        """Whether the stage reads the logarithm of the charge."""
        return False


class FeatureEmitter[Stage: FeatureStage](StageEmitter[Stage]):
    """The emitter of a feature stage. It may enlarge the workspace array `FEATURES`.

    The template receives the emitter as `features`, and defines these macros:

    - `compute_features()`: statements of `_compute_features()`. They read the samples at `window` and the baseline
      `level`, set `charge`, and fill the array `FEATURES`. `micropython/stages/conditioning.py.j2` has the macros that
      compute the charge and the conditioned points.
    - `store_log_charge()`, if `needs_log_charge`: statements that take the logarithm from `total`.
    - `define_functions()` and `call_functions()`, optional: further functions, called after `_compute_features()`.
    """

    def build_tables(self) -> dict[str, Table]:
        """Return the constant tables of the stage. Each becomes the global `_<key>`."""
        return {}

    @property
    def table_argument(self) -> str | None:
        """The key of the 16-bit table that `_compute_features()` receives as `table`, if any."""
        return None

    @property
    def output_order(self) -> list[int] | None:
        """The feature index of each word of `FEATURES`, or None if the features are in order."""
        return None


type AnyFeatureEmitter = FeatureEmitter[Any]


class DecisionEmitter[Stage](StageEmitter[Stage], ABC):
    """The emitter of everything after the features. Its `workspace_arrays` include `FEATURES`.

    The template receives the emitter as `decision`, and defines these macros:

    - `store_measurements()`: statements of `_compute_features()` that store what the decision reads.
    - `define_functions()` and `call_functions()`: code that fills `result` and sets `label`.
    """

    needs_charge: ClassVar[bool]
    """Whether the stage reads the charge of the whole window."""
    has_result_thresholds: ClassVar[bool]
    """Whether the module has `apply_thresholds()`. If not, only the C modules can have thresholds and a stream."""

    @abstractmethod
    def build_tables(self, features: AnyFeatureEmitter) -> dict[str, Table]:
        """Return the constant tables of the stage, for inputs in the order that `features` stores them."""

    @property
    def workspace_fields(self) -> list[str]:
        """The single words that the stage needs. The constant `_<name>` is the index of each."""
        return []

    @property
    def feature_offset(self) -> int:
        """The byte offset of the first feature in the array `FEATURES`."""
        return 0

    @property
    @abstractmethod
    def push_chunk_length(self) -> int:
        """The number of words that the C module pushes at a time, which bounds the events on its stack."""


type AnyDecisionEmitter = DecisionEmitter[Any]
