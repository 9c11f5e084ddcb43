"""The interface of a feature stage's VHDL emitter."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pulsesmith.codegen.vhdl.block import Beats, Block
from pulsesmith.model import Dense, Model
from pulsesmith.model.stages.feature_stage import FeatureStage

if TYPE_CHECKING:
    from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout


@dataclass(frozen=True)
class FeatureEmitter[Stage: FeatureStage](ABC):
    """Generates the entity `{name}_{kind}`, which the classifier instantiates between the window and the network.

    A subclass must implement only `build_block`. By default, its entity has these ports, where `POINT_BITS` and
    `FEATURE_BITS` come from the package that `vhdl/classifier/header.j2` imports:

        clk, reset   : in  std_logic;  -- The reset is synchronous and active high.
        in_valid     : in  std_logic;  -- One conditioned point per valid clock. There may be gaps.
        in_points    : in  std_logic_vector(POINT_BITS - 1 downto 0);
        out_valid    : out std_logic;  -- One feature per valid clock, in order.
        out_features : out std_logic_vector(FEATURE_BITS - 1 downto 0)
    """

    model: Model
    stage: Stage
    samples_per_clock: int = 1
    """The width of the core's input."""
    is_loadable: bool = False
    """Whether the weights can change, so that the entity must not depend on them."""

    accepts_multiple_samples: ClassVar[bool] = False
    """Whether the entity reads all lanes of `beat`. If not, the core queues records and serializes them."""
    point_lane_count: ClassVar[int] = 1
    """The number of points that the scaler outputs per clock."""
    uses_exact_samples: ClassVar[bool] = False
    """Whether the entity reads `beat`, the samples with the baseline's fraction, instead of rounded points."""
    is_latency_critical: ClassVar[bool] = False
    """Whether a network that keeps up with every record should also spend logic on a short latency."""
    min_latency: ClassVar[int | None] = None
    """A lower bound on the latency, or None if the block's latency is exact."""

    @abstractmethod
    def build_block(self, layout: ClassifierLayout, name: str) -> Block:
        """Build the entity `{name}_{kind}`. `layout.render_units` renders its templates."""

    def list_beats(self) -> Beats:
        """Return the features that the entity outputs in each valid clock of a record."""
        return [
            [index] for index in range(len(self.stage.compute_ranges(self.model.conditioning, self.model.input.adc)))
        ]

    @property
    def sample_lane_count(self) -> int:
        """The number of samples that the classifier takes per clock."""
        return self.samples_per_clock if self.accepts_multiple_samples else 1

    @property
    def port_map(self) -> dict[str, str]:
        """For each port but `clk` and `reset`, the signal of `classifier.vhd.j2` that it connects to."""
        return {
            "in_valid": "points_valid",
            "in_points": "points",
            "out_valid": "features_valid",
            "out_features": "features",
        }

    @property
    def needs_logarithm(self) -> bool:
        """Whether the entity reads the signal `logarithm`, which is computed from the charge."""
        return False

    @property
    def first_layer(self) -> Dense:
        """The layer that gives the model's first sums from the values that the entity outputs."""
        return self.model.layers[0]

    @property
    def skipped_point_count(self) -> int:
        """The number of points at the start of the window that the classifier omits."""
        return 0
