"""The integer model: the composition of its stages, and its reference implementation."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model.arithmetic import Floats, Range
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.batches import iter_batches
from pulsesmith.model.class_names import validate_class_names
from pulsesmith.model.input import Input
from pulsesmith.model.provenance import Provenance
from pulsesmith.model.results import EVENT, REJECTED, Results, select_fields
from pulsesmith.model.serialization import MODEL_FILE, compute_hash, format_json, load_model_file
from pulsesmith.model.stages.conditioning import ConditionedPulses, Conditioning
from pulsesmith.model.stages.decision import Decision
from pulsesmith.model.stages.dense import Dense
from pulsesmith.model.stages.energy import Calibration
from pulsesmith.model.stages.fir import Fir
from pulsesmith.model.stages.registry import Features
from pulsesmith.model.stages.rejection import Rejection
from pulsesmith.model.streaming.front_end import FrontEnd
from pulsesmith.model.streaming.stream import Stream, validate_stream_words
from pulsesmith.model.streaming.thresholds import FIR_THRESHOLD_NAMES, FirThresholds, Thresholds
from pulsesmith.model.word_widths import WordWidths


class Model(FrozenModel):
    """A classifier as a fully specified integer computation."""

    classes: tuple[str, ...]
    input: Input
    front_end: FrontEnd | None = None
    conditioning: Conditioning
    features: Annotated[Features, Field(discriminator="kind")]
    layers: tuple[Dense, ...]
    decision: Annotated[Decision | Fir, Field(discriminator="kind")]
    rejection: Rejection | None = None
    calibration: Calibration | None = None
    word_widths: WordWidths | None = None
    """The minimum widths of loadable firmware, if this model shares firmware with one that needs wider words."""
    training: Provenance | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        validate_class_names(self.classes)
        validate_stages(self.input, self.conditioning, self.features)
        self.decision.validate_pipeline(self)
        if self.rejection:
            self.rejection.validate_conditioning(self.conditioning, self.input.adc)
        if self.front_end:
            self.front_end.validate_input(self.input)
        return self

    @property
    def fir(self) -> Fir | None:
        """The FIR stage, or None for a model that decides through dense layers."""
        return self.decision if self.decision.kind == "fir" else None

    @property
    def label_names(self) -> tuple[str, ...]:
        """The name of each value of a result's `label`: the classes, followed by `rejected`."""
        return *self.classes, REJECTED

    @property
    def rejects(self) -> bool:
        """Whether an event can be rejected."""
        return bool(self.rejection or self.fir)

    @property
    def stream_front_end(self) -> FrontEnd | None:
        """The settings of the baseline restorer and the hysteresis, if the generated C takes a stream."""
        return self.fir.equivalent_front_end if self.fir else self.front_end

    @property
    def thresholds(self) -> Thresholds:
        """The run-time thresholds at their defaults, which leave the model's results unchanged."""
        if self.fir:
            return FirThresholds(**self.fir.model_dump(include=set(FIR_THRESHOLD_NAMES)))
        return Thresholds.from_front_end(self.front_end)

    @property
    def result_type(self) -> np.dtype[np.void]:
        """The dtype of a result: `score`, `charge`, `label` and `reason`, and for the FIR also `height`."""
        return self.decision.result_type

    @property
    def width(self) -> int:
        """The number of values that the features are computed from."""
        return self.features.get_input_width(self.conditioning)

    def compute_layer_ranges(self) -> list[list[Range]]:
        """Return the ranges, for any ADC input, of the features and then of each layer's outputs."""
        ranges = [self.features.compute_ranges(self.conditioning, self.input.adc)]
        for layer in self.layers:
            ranges.append(layer.compute_output_ranges(ranges[-1], self.conditioning.divisor_range))
        return ranges

    def compute_activations(self, pulse: ConditionedPulses) -> list[Floats]:
        """Return the features of the events in `pulse`, followed by the outputs of each layer."""
        activations = [self.features(pulse)]
        for layer in self.layers:
            activations.append(layer(activations[-1], pulse.divisor))
        return activations

    def reference(self, records: ArrayLike) -> Results:
        """Classify records with the reference implementation, which every target matches bit for bit.

        Args:
            records: ADC codes, with one row of `input.record_length` samples for each event.

        Returns:
            One result for each record, as a structured array of `result_type`.

        Raises:
            PulsesmithError: The record length is wrong, or a sample is not a code of the model's ADC.
        """
        codes = self.input.validate_records(records)
        results = np.zeros(len(codes), dtype=self.result_type)
        for batch in iter_batches(len(codes), self.width):
            pulse, batch_results = self.conditioning(codes[batch]), results[batch]
            self.decision.write_results(self, pulse, batch_results)
            if self.rejection:
                batch_results["reason"] = self.rejection(pulse, self.conditioning.sign)
                batch_results["label"][batch_results["reason"] > 0] = len(self.classes)
        return results

    def stream(self, samples: ArrayLike) -> Results:
        """Find and classify the pulses in a continuous recording.

        `Stream` does the same one block at a time, and also maintains counters.

        Args:
            samples: One row of ADC words.

        Returns:
            One result for each pulse, with its `height` and its `time` in samples modulo 2^32.

        Raises:
            PulsesmithError: The model has no front end, or `samples` is not one row of valid words.
        """
        if self.fir:
            samples = self.input.adc.validate_codes(validate_stream_words(samples)[:, None])[:, 0]
        return select_fields(Stream(self).push(samples), EVENT)

    @property
    def hash(self) -> str:
        """Sixteen hexadecimal digits that identify the model, excluding its `training` metadata."""
        return compute_hash(self)

    def to_json(self) -> str:
        """Return the text of the model file."""
        return format_json(self)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model file atomically.

        Args:
            path: The output file.
            force: Also replace an existing file that is not a model.

        Raises:
            PulsesmithError: `path` cannot be written, or holds another kind of file and `force` is false.
        """
        with MODEL_FILE.open(path, force) as stream:
            stream.write(self.to_json().encode())

    @property
    def shape(self) -> str:
        """A short description of the classifier's size, such as `layers 13-8-1`."""
        return self.decision.describe_size(self)

    def __repr__(self) -> str:
        return f"<Model {self.hash}: {'/'.join(self.classes)}, {self.input.record_length} samples, {self.shape}>"

    __str__ = __repr__


def load(path: PathLike) -> Model:
    """Read a model file.

    Args:
        path: A JSON file that `Model.save` or `pulsesmith train` wrote.

    Returns:
        The validated model.

    Raises:
        PulsesmithError: The file is unreadable, is from a later version, or is not a valid model.
    """
    return load_model_file(path, Model)


def validate_stages(model_input: Input, conditioning: Conditioning, features: Features) -> None:
    """Raise `PulsesmithError` unless `conditioning` fits the records of `model_input` and `features` can follow it."""
    for key in ("baseline", "window", "alignment"):
        region = getattr(conditioning, key)
        if region and region.stop > model_input.record_length:
            raise PulsesmithError(
                f"conditioning.{key} covers samples {region.start}:{region.stop}, "
                f"past the record's {model_input.record_length} samples"
            )
    model_input.adc.validate_code("conditioning.fixed_baseline", conditioning.fixed_baseline)
    if conditioning.divides != features.needs_divisor:
        expected = "an area and 'charge' or 'none'" if features.needs_divisor else "no area, or 'area'"
        raise PulsesmithError(
            f"conditioning.area is {conditioning.area} and conditioning.normalise is {conditioning.normalise!r}, "
            f"but features.kind {features.kind!r} requires {expected}"
        )
    features.validate_conditioning(conditioning)
