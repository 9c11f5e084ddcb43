"""The fields of an analysis, which are also the keys of its JSON."""

from pulsesmith.model.base import FrozenModel


class Rate(FrozenModel):
    """The net rate of one class."""

    value_hz: float
    interval_hz: tuple[float, float]
    """The 95% interval."""
    is_significant: bool | None
    """Whether the interval lies above zero. None if the expected gamma leakage is unknown or no longer valid."""


class Leakage(FrozenModel):
    """The expected fraction of the run's gammas that get one other label."""

    value: float
    interval: tuple[float, float]
    from_pile_up: float
    """The part of `value` that is due to undetected pile-up."""


class GammaBand(FrozenModel):
    """The shift of the gamma band since training, in the band's sigmas. A positive shift is towards the cut."""

    shift_sigmas: float
    error_sigmas: float
    has_shifted: bool


class RunCounts(FrozenModel):
    """The uncorrected counts of one run."""

    sources: tuple[str, ...]
    events: int
    counts: dict[str, int]
    """The accepted events of each class."""
    rejected: dict[str, int]
    """The rejected events, by reason."""
    live_time_s: float | None
    real_time_s: float | None
    gamma_band: GammaBand | None


class Spectra(FrozenModel):
    """The uncorrected counts of each class in equally wide energy bins."""

    unit: str
    first_edge: float
    bin_width: float
    counts: dict[str, tuple[int, ...]]
    background_counts: dict[str, tuple[int, ...]] | None


class TimeSeries(FrozenModel):
    """The counts and net rates of each class in successive intervals."""

    edges_s: tuple[float, ...]
    counts: dict[str, tuple[int, ...]]
    rates: dict[str, tuple[Rate, ...]] | None


class PsdHistogram(FrozenModel):
    """The accepted events by energy (rows of `counts`) and by score (columns), in score units."""

    energy_edges: tuple[float, ...]
    score_edges: tuple[float, ...]
    counts: tuple[tuple[int, ...], ...]


class AnalysisData(RunCounts):
    """All results of `analyze`."""

    model: str
    summary: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    rates: dict[str, Rate] | None
    gamma_class: str | None
    leakage: dict[str, Leakage]
    background: RunCounts | None
    spectra: Spectra
    time_series: TimeSeries | None
    psd: PsdHistogram
