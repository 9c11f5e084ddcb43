"""The validated options of `compare`."""

from dataclasses import dataclass

from pulsesmith.errors import require_choice
from pulsesmith.option_checks import MAX_SEED, require_span, require_within
from pulsesmith.training.options import MAX_EPOCHS, MAX_FOLDS

FFT_SIZES = (32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True, kw_only=True)
class ComparisonOptions:
    """The options that affect the results. `pulsesmith.compare` documents them, and None selects a default.

    The constructor raises `PulsesmithError` if a value is out of range.
    """

    seed: int
    dark_count_height: float
    fold_count: int | None = None
    mixed: str | None = None
    has_paper_tables: bool = False
    polarity: str | None = None
    baseline: tuple[int, int] | None = None
    epoch_count: int | None = None
    fft_size: int | None = None
    bandwidth_mhz: float | None = None

    def __post_init__(self) -> None:
        require_span("--baseline", self.baseline)
        require_within(
            ("--folds", self.fold_count, 2, MAX_FOLDS),
            ("--seed", self.seed, 0, MAX_SEED),
            ("--epochs", self.epoch_count, 1, MAX_EPOCHS),
            ("--bandwidth (MHz)", self.bandwidth_mhz, 0.001, 100_000),
            ("--dark-height (ADC codes)", self.dark_count_height, 1e-6, 10_000),
        )
        if self.fft_size is not None:
            require_choice("--fft-size", str(self.fft_size), list(map(str, FFT_SIZES)))
