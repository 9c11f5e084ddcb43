"""The training options. Each field of `TrainingOptions` is the only declaration of its option.

`--help` reads this module, so it must not import NumPy or pydantic at module level.
"""

import copy
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Protocol, Self, cast, runtime_checkable

from pulsesmith.errors import PulsesmithError
from pulsesmith.training.option_spec import OptionSpec, list_options
from pulsesmith.training.registry import MODELS, RECIPES

if TYPE_CHECKING:
    from pulsesmith.dsp.trigger_options import TriggerOptions
    from pulsesmith.model import Model

MAX_EPOCHS = 10_000
MAX_FOLDS = 100
MAX_HIDDEN_LAYERS = 16

DEFAULT_GAMMA_LEAKAGE = 1e-3
DEFAULT_GATE_COUNT = 12
DEFAULT_TAP_COUNT = 64
# These follow Ai et al. (frequency-domain models) and Garcia et al. (MLP).
DEFAULT_SPARSITY = 0.7
_DEFAULT_FFT_SIZE, _DEFAULT_EPOCHS = 256, 20
_DEFAULT_MLP_POINTS, _DEFAULT_MLP_EPOCHS = 64, 32

_NETWORK_MODELS = tuple(kind for kind in MODELS if kind != "fir")
_SHAPE_MODELS = tuple(kind for kind in _NETWORK_MODELS if kind != "mlp")
_SPECTRAL_MODELS = ("auto", "fci", "fdpm-linear", "fdpm-nonlinear")


@runtime_checkable
class ModelObject(Protocol):
    """A `Model`, which this module cannot import."""

    def to_json(self) -> str: ...


def _convert_to_tuple(value: Any) -> Any:
    """Accept a single number or name, or any iterable, in place of a tuple."""
    if isinstance(value, Integral | str):
        return (value,)
    return tuple(value) if isinstance(value, Iterable) else value


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The validated options of `train`. None selects the model's default, or an estimate from the data.

    Raises:
        PulsesmithError: A value is invalid, does not apply to the model, or conflicts with another option.
    """

    model: Annotated[str, OptionSpec("The model kind.", "KIND", choices=MODELS)] = "auto"
    recipe: Annotated[
        str, OptionSpec("The training procedure; paper follows the model's paper.", "NAME", choices=RECIPES)
    ] = "default"
    like: Annotated[
        str | os.PathLike[str] | ModelObject | None,
        OptionSpec(
            "Keep this model's structure and fit only new parameters, which its loadable firmware accepts.",
            "MODEL",
            parser="path",
        ),
    ] = None
    seed: Annotated[
        int,
        OptionSpec("The seed of the data split, the initial weights and the batch order.", "S", limits=(0, 2**63 - 1)),
    ] = 0

    # Labels and the cut.
    self_label: Annotated[
        bool,
        OptionSpec(
            "Train on one unlabelled run of a neutron source: a fit of its two bands labels the gammas and neutrons.",
            models=_SHAPE_MODELS,
        ),
    ] = False
    mixed: Annotated[
        str | None,
        OptionSpec(
            "The class whose run also contains gammas, as a neutron source's does. Training detects such a run from "
            "its two bands, so this is needed only if they overlap at every energy.",
            "CLASS",
            models=_SHAPE_MODELS,
        ),
    ] = None
    gamma_leakage: Annotated[
        float | None,
        OptionSpec(
            f"The fraction of gammas that may pass the cut at each energy; by default {DEFAULT_GAMMA_LEAKAGE}.",
            "P",
            limits=(1e-9, 0.5),
            models=_SHAPE_MODELS,
        ),
    ] = None
    even_odds: Annotated[bool, OptionSpec("Set no cut against gammas: select the most probable class.")] = False
    energy_window: Annotated[
        Mapping[str, tuple[float, float]] | None,
        OptionSpec(
            "Keep only this energy range of a class: in keVee if calibrated, otherwise as a height in ADC codes.",
            "CLASS=LOW:HIGH",
            parser="class_windows",
        ),
    ] = None
    tof_window: Annotated[
        Mapping[str, tuple[float, float]] | None,
        OptionSpec(
            "Define each class by a range of the time of flight in the label column. Other events are dropped.",
            "CLASS=LOW:HIGH",
            parser="class_windows",
        ),
    ] = None
    calibration: Annotated[
        Mapping[float, float] | None,
        OptionSpec(
            "Pulse heights in ADC codes and their energies in keVee. A single point defines a line through the origin.",
            "CODES=KEVEE",
            parser="calibration_points",
        ),
    ] = None

    # Conditioning.
    polarity: Annotated[str | None, OptionSpec("The pulse polarity.", "SIGN", choices=("positive", "negative"))] = None
    baseline: Annotated[
        tuple[int, int] | None,
        OptionSpec(
            "The baseline's start and stop sample (exclusive). Its length must be a power of two.",
            "START:STOP",
            parser="span",
        ),
    ] = None
    window: Annotated[
        tuple[int, int] | None,
        OptionSpec(
            "The window's start and stop sample (exclusive). An explicit window has no random start.",
            "START:STOP",
            parser="span",
        ),
    ] = None
    decimation: Annotated[
        int | None,
        OptionSpec(
            "The number of samples from one point to the next.",
            "N",
            limits=(1, 2**20),
            models=(*_SPECTRAL_MODELS, "mlp"),
        ),
    ] = None
    normalise: Annotated[
        bool | None,
        OptionSpec(
            "Whether to normalise the pulse amplitude; by default every model but mlp does.", models=_NETWORK_MODELS
        ),
    ] = None

    # Model structure. test_options.py checks that these limits equal those of the model file.
    fft_size: Annotated[
        int | None,
        OptionSpec(
            f"The FFT size, a power of two from 32 to 1024; by default {_DEFAULT_FFT_SIZE}.",
            "N",
            models=_SPECTRAL_MODELS,
        ),
    ] = None
    gates: Annotated[
        int | None,
        OptionSpec(
            f"The maximum number of gates; by default {DEFAULT_GATE_COUNT}.", "N", limits=(2, 64), models=("gates",)
        ),
    ] = None
    points: Annotated[
        int | None,
        OptionSpec(
            f"The maximum number of inputs; by default {_DEFAULT_MLP_POINTS}.", "N", limits=(2, 1024), models=("mlp",)
        ),
    ] = None
    hidden: Annotated[
        int | Sequence[int] | None,
        OptionSpec(
            "The number of units in each hidden layer. fdpm-nonlinear has one layer, by default of half the FFT size.",
            "N,...",
            limits=(1, 1024),
            models=("gates", "fdpm-nonlinear", "mlp"),
            parser="integers",
            convert=_convert_to_tuple,
        ),
    ] = None
    epochs: Annotated[
        int | None,
        OptionSpec(
            f"The number of epochs; by default {_DEFAULT_EPOCHS}, or {_DEFAULT_MLP_EPOCHS} for each stage of mlp.",
            "N",
            limits=(1, MAX_EPOCHS),
            models=_NETWORK_MODELS,
        ),
    ] = None
    weight_bits: Annotated[
        int | None, OptionSpec("The bit width of the weights.", "N", limits=(2, 16), models=("mlp",))
    ] = None
    sparsity: Annotated[
        float | None,
        OptionSpec(
            f"The fraction of weights to prune; by default {DEFAULT_SPARSITY}.",
            "FRACTION",
            limits=(0, 0.99),
            models=("mlp",),
        ),
    ] = None
    save_network: Annotated[
        str | os.PathLike[str] | None,
        OptionSpec(
            "Save the QKeras network of the paper recipe to this .h5 file.", "FILE.h5", models=("mlp",), parser="path"
        ),
    ] = None
    taps: Annotated[
        int | None,
        OptionSpec(
            f"The template length; by default {DEFAULT_TAP_COUNT}, or the record length if that is shorter.",
            "N",
            limits=(2, 256),
            models=("fir",),
        ),
    ] = None
    dead_time: Annotated[
        int | None,
        OptionSpec(
            "The number of stream samples to ignore after a discharge.",
            "SAMPLES",
            limits=(0, 2**24 - 1),
            models=("fir",),
        ),
    ] = None

    # The front end. `TriggerOptions`, which `trigger` shares, validates the values.
    front_end: Annotated[
        bool | None,
        OptionSpec("Whether to add a trigger for a live stream; by default yes, except with the paper recipe."),
    ] = None
    threshold: Annotated[int | None, OptionSpec("The height in ADC codes at which a pulse starts.", "CODES")] = None
    release: Annotated[
        int | None, OptionSpec("The height in ADC codes at which a pulse ends.", "CODES", models=_NETWORK_MODELS)
    ] = None
    hold_off: Annotated[
        int | None,
        OptionSpec(
            "The number of samples after a trigger in which another rise belongs to the same pulse.",
            "SAMPLES",
            models=_NETWORK_MODELS,
        ),
    ] = None
    pre_trigger: Annotated[
        int | None,
        OptionSpec("The number of samples of a record before the trigger.", "SAMPLES", models=_NETWORK_MODELS),
    ] = None
    word_shift: Annotated[
        int | None,
        OptionSpec(
            "The number of bits below the ADC code in each 16-bit word of the live stream.",
            "BITS",
            models=_NETWORK_MODELS,
        ),
    ] = None
    word_coding: Annotated[
        str | None,
        OptionSpec(
            "The coding of the live stream, offset-binary or twos-complement, if the recordings use the other.",
            "NAME",
            models=_NETWORK_MODELS,
        ),
    ] = None

    # Input data.
    sample_rate: Annotated[
        float | str | None,
        OptionSpec('In hertz, or as text such as "250MHz". Required if the data has none.', has_flag=False),
    ] = None
    adc_bits: Annotated[
        int | None, OptionSpec("The ADC width, 8 to 16; by default that of the data, or else 16.", has_flag=False)
    ] = None
    stream: Annotated[
        bool,
        OptionSpec(
            "Treat each row as continuous and trigger on it. A single long row is detected automatically.",
            has_flag=False,
        ),
    ] = False
    record_length: Annotated[
        int | None,
        OptionSpec(
            "The length of the records that are cut from a stream; by default enough for the pulses.", has_flag=False
        ),
    ] = None
    max_events: Annotated[
        int | None,
        OptionSpec(
            "The maximum number of events to sample at random from each class of each source; by default 250,000, "
            "or fewer if records exceed 500 samples.",
            "N",
        ),
    ] = None

    # The instrument's ADC, if it is not the one that recorded the data.
    target_rate: Annotated[
        float | str | None,
        OptionSpec(
            "Filter and resample the records to this sample rate, such as 10MHz. Other options then count its samples.",
            "RATE",
            parser="text",
        ),
    ] = None
    target_bits: Annotated[
        int | None,
        OptionSpec(
            "Requantize the records to this ADC width, over the same voltage range. Other options then use its codes.",
            "N",
            limits=(8, 16),
        ),
    ] = None

    # Evaluation and output.
    folds: Annotated[
        int | None,
        OptionSpec("Also cross-validate the integer model with this number of folds.", "K", limits=(2, MAX_FOLDS)),
    ] = None
    also: Annotated[
        Sequence[str],
        OptionSpec(
            "Also train these variants from Ai et al. in floating point, for comparison.",
            "NAME",
            choices=("sigmoid", "modulus"),
            models=("auto", "fdpm-linear", "fdpm-nonlinear"),
            parser="names",
            convert=lambda names: _convert_to_tuple(names or ()),
        ),
    ] = ()
    force: Annotated[bool, OptionSpec("Also replace files that are not earlier outputs of training.")] = False
    progress: Annotated[
        Callable[[str, int, int, str], None] | None,
        OptionSpec(
            "Called with the task name, the completed epochs, the total epochs and a status text.", has_flag=False
        ),
    ] = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # `model` is the first field, so it is normalised before the others are checked against it.
        for option in list_options(TrainingOptions):
            if (value := getattr(self, option.name)) is option.default:
                continue
            object.__setattr__(self, option.name, value := option.validate_value(value))
            if option.name == "like":
                self._load_structure()
            if value != option.default and self.model not in option.spec.models:
                raise PulsesmithError(
                    f"{option.flag} does not apply to {self.model}, only to {', '.join(option.spec.models)}"
                    + ": select one with --model" * (self.model == "auto")
                )
        if self.like_model:
            from pulsesmith.training.like.options import derive_options

            vars(self).update(derive_options(self.like_model, self))
        self.build_trigger_options()
        self._validate_compound_values()
        self._validate_combinations()

    def _load_structure(self) -> None:
        """Replace `like` with its model, and `model` with that model's kind."""
        from pulsesmith.model import load
        from pulsesmith.training.like.options import get_model_kind

        like = load(self.like) if isinstance(self.like, str | os.PathLike) else cast("Model", self.like)
        kind = get_model_kind(like)
        if self.model not in ("auto", kind, like.training and like.training.model):
            raise PulsesmithError(f"--model is {self.model}, but --like has the kind {kind}")
        vars(self).update(like=like, model=kind)

    def _validate_compound_values(self) -> None:
        from pulsesmith.option_checks import require_span

        require_span("baseline", self.baseline)
        require_span("window", self.window)
        if self.window and self.window[1] - self.window[0] < 2:
            raise PulsesmithError("--window {}:{} has 1 sample; the minimum is 2".format(*self.window))
        if self.hidden is not None and not 1 <= (layer_count := len(self.hidden_widths)) <= MAX_HIDDEN_LAYERS:
            raise PulsesmithError(f"--hidden must list 1 to {MAX_HIDDEN_LAYERS} hidden layers, not {layer_count}")
        if points := self.calibration:
            heights = sorted({*points, *[0] * (len(points) == 1)})
            energies = [points.get(height, 0) for height in heights]
            is_increasing = len(heights) > 1 and all(low < high for low, high in pairwise(energies))
            if not is_increasing or not all(map(math.isfinite, heights + energies)):
                points_text = " ".join(f"{height:g}={energy:g}" for height, energy in points.items())
                raise PulsesmithError(
                    f"--calibration {points_text} must be finite, and a greater height must have a greater energy"
                )

    def _validate_self_label(self) -> None:
        conflicts = (
            ("--mixed", self.mixed, "has no named runs"),
            ("--tof-window", self.tof_window, "ignores the label column"),
            ("--energy-window", self.energy_window, "has no classes before the fit"),
            ("--even-odds", self.even_odds, "sets a cut against gammas"),
            ("--recipe paper", self.recipe == "paper", "sets a cut against gammas"),
            ("--no-normalise", self.normalise is False, "separates the bands by shape alone"),
            ("--folds", self.folds, "has no true labels to count errors against"),
            ("--also", self.also, "has no true labels to count errors against"),
        )
        for flag, value, reason in conflicts:
            if value:
                raise PulsesmithError(f"{flag} conflicts with --self-label, which {reason}")
        if self.model == "auto" and (self.fft_size or self.decimation):
            flag = f"--fft-size {self.fft_size}" if self.fft_size else f"--decimation {self.decimation}"
            raise PulsesmithError(f"{flag} needs a --model with an FFT: with --self-label, auto fits only gates")

    def _validate_combinations(self) -> None:
        if self.self_label:
            self._validate_self_label()
        if self.model in ("auto", "fdpm-linear") and "sigmoid" in self.also:
            raise PulsesmithError(f"--also sigmoid needs --model fdpm-nonlinear: {self.model} has no hidden layer")
        if self.model == "fdpm-nonlinear" and len(self.hidden_widths) > 1:
            raise PulsesmithError(f"--hidden lists {len(self.hidden_widths)} layers, but fdpm-nonlinear has 1")
        if self.save_network and self.recipe != "paper":
            raise PulsesmithError(f"--save-network {self.save_network} needs --recipe paper, not {self.recipe}")
        if self.mixed or self.gamma_leakage:
            cut_option = f"--mixed {self.mixed}" if self.mixed else f"--gamma-leakage {self.gamma_leakage:g}"
            if self.even_odds:
                raise PulsesmithError(f"{cut_option} conflicts with --even-odds, which sets no cut against gammas")
            if self.recipe == "paper":
                raise PulsesmithError(f"{cut_option} conflicts with --recipe paper, which sets no cut against gammas")
        if self.model != "auto" and self.recipe not in MODELS[self.model]:
            raise PulsesmithError(
                f"--model {self.model} has no --recipe {self.recipe}, only {', '.join(MODELS[self.model])}"
            )

    def build_trigger_options(self) -> TriggerOptions:
        """Return the options of the front end, or raise `PulsesmithError` if one is invalid."""
        from pulsesmith.dsp.trigger_options import TriggerOptions
        from pulsesmith.model.base import translate_validation_error

        with translate_validation_error("invalid trigger option"):
            return TriggerOptions(**{name: getattr(self, name) for name in TriggerOptions.model_fields})

    def replace_values(self, **values: Any) -> Self:
        """Return a copy with `values`, which training derived and which are therefore not validated."""
        options = copy.copy(self)
        vars(options).update(values)
        return options

    def resolve_model(self, classes: Sequence[str]) -> Self:
        """Return a copy in which `model` and `normalise` are resolved as far as the options and `classes` imply."""
        from pulsesmith.model.class_roles import has_radiation_names, is_height_discriminating

        is_tank, is_paper = is_height_discriminating(classes), self.recipe == "paper"
        # In a tank, amplitude is most of the signal, and the rejection rules would discard the discharges.
        is_amplitude_used = is_tank if self.normalise is None else not self.normalise
        if self.model != "auto":
            is_unnormalised = is_amplitude_used and not is_paper and self.model != "fir"
            return self.replace_values(normalise=False) if is_unnormalised else self
        has_shape_options = bool(self.mixed or self.gamma_leakage or self.fft_size or self.also)
        # The MLP has no cut against gammas.
        is_cut_required = has_radiation_names(classes) and not is_tank and not is_paper
        if is_amplitude_used and not has_shape_options and not is_cut_required:
            return self.replace_values(model="mlp")
        return self.replace_values(model="fdpm-linear") if self.also or is_paper else self

    @property
    def like_model(self) -> Model | None:
        """The model whose structure is kept, or None."""
        return cast("Model | None", self.like)

    @property
    def hidden_widths(self) -> tuple[int, ...]:
        """The units of each hidden layer; empty for the model's default."""
        return tuple(self.hidden) if isinstance(self.hidden, Sequence) else ()

    @property
    def is_normalised(self) -> bool:
        """Whether the model must ignore the pulse amplitude."""
        return self.model != "mlp" if self.normalise is None else self.normalise

    @property
    def max_point_count(self) -> int:
        """The maximum number of points in the window: the MLP's input width, or the FFT size."""
        if self.model == "mlp":
            return self.points or _DEFAULT_MLP_POINTS
        return _DEFAULT_FFT_SIZE if self.fft_size is None else self.fft_size

    @property
    def epoch_count(self) -> int:
        """The number of epochs in each training stage."""
        return self.epochs or (_DEFAULT_MLP_EPOCHS if self.model == "mlp" else _DEFAULT_EPOCHS)
