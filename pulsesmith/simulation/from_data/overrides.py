"""The user's changes to a detector that was built from data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pulsesmith.data import parse_rate
from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.simulation.from_data.template_detector import Detector, Template

type Heights = float | tuple[float, float]

_POLARITY_SIGNS = {"positive": 1, "negative": -1}
_MAX_CODES = 1_000_000
_MIN_HEIGHT = 0.01
_MIN_PHOTOELECTRON_AREA = 1e-6  # Below it, a high pulse has more photoelectrons than the Poisson sampler supports.


class DetectorOverrides(NamedTuple):
    """The arguments of `pulsesmith.simulate` that modify a detector. None leaves a property unchanged."""

    heights: Heights | Mapping[str, Heights] | None
    noise: float | None
    photoelectron_area: float | None
    baseline_level: float | None
    polarity: str | None
    output_rate: float | str | None
    output_bits: int | None

    def apply_to(self, detector: Detector) -> Detector:
        """Return `detector` with these changes. Raises `PulsesmithError` if a value is invalid."""
        # The digitizer changes first, because the other values are in its codes.
        if self.output_rate is not None:
            detector = detector.change_sample_rate(parse_rate(self.output_rate))
        if self.output_bits is not None:
            detector = detector.change_adc_bits(self.output_bits)
        if self.polarity is not None:
            require_choice("--polarity", self.polarity, _POLARITY_SIGNS)
            detector = detector.change_polarity(_POLARITY_SIGNS[self.polarity])
        if self.baseline_level is not None:
            detector = detector.change_baseline_level(self.baseline_level)
        if self.noise is not None:
            noise = _validate_codes("--noise", self.noise, 0)
            detector = replace(detector, digitizer=replace(detector.digitizer, noise=noise))
        if (area := self.photoelectron_area) is not None:
            area = area and _validate_codes("a nonzero --photoelectron-area", area, _MIN_PHOTOELECTRON_AREA)
            detector = replace(detector, photoelectron_area=area)
        return detector if self.heights is None else _replace_heights(detector, self.heights)


def _replace_heights(detector: Detector, heights: Heights | Mapping[str, Heights]) -> Detector:
    templates = dict(detector.templates)
    class_names = {name.casefold(): name for name in templates}
    class_heights = heights if isinstance(heights, Mapping) else dict.fromkeys(templates, heights)
    for name, height_range in class_heights.items():
        require_choice("class", key := str(name).casefold(), class_names)
        limits = [_validate_codes("--height", limit, _MIN_HEIGHT) for limit in np.ravel(height_range)]
        if len(limits) not in (1, 2) or limits[0] > limits[-1]:
            raise PulsesmithError(
                f"--height of class {name!r} is {limits}; expected one height, or a minimum and then a maximum"
            )
        # Drop the shape's trend, so that two classes from one recording differ only in height.
        templates[class_names[key]] = Template(templates[class_names[key]].shape, {0: limits[0], 100: limits[-1]})
    return replace(detector, templates=templates)


def _validate_codes(option: str, value: float, min_value: float) -> float:
    if not min_value <= value <= _MAX_CODES:
        raise PulsesmithError(f"{option} must be from {min_value:g} to {_MAX_CODES:,} codes, not {value:g}")
    return float(value)
