"""The straight line from charge to energy through the fitted edges and peaks."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from pulsesmith.analysis.calibration.spectrum_fit import FeatureKind, SpectrumFit
from pulsesmith.errors import PulsesmithError
from pulsesmith.model.base import FrozenModel

# An offset needs points whose energies differ by at least this factor. Otherwise the line passes through the origin.
_MIN_ENERGY_RATIO = 1.5
# A scintillator's light is only approximately proportional to the energy.
_MAX_NONLINEARITY = 0.03
_MAX_OFFSET_FRACTION = 0.25


class CalibrationPoint(FrozenModel):
    """One fitted Compton edge or photopeak. Errors are standard errors."""

    source: str
    kind: FeatureKind
    energy_kevee: float
    charge: float
    charge_error: float
    resolution: float
    """The FWHM divided by the energy."""
    residual_kevee: float
    """The calibrated energy of `charge`, minus `energy_kevee`."""
    reduced_chi_square: float


class CalibrationFit(FrozenModel):
    """The line `energy = offset_kevee + kevee_per_charge * charge`, with standard errors."""

    kevee_per_charge: float
    kevee_per_charge_error: float
    offset_kevee: float
    offset_kevee_error: float | None
    """None if the offset is fixed at 0."""
    points: tuple[CalibrationPoint, ...]

    @classmethod
    def from_spectra(cls, spectra: Sequence[SpectrumFit]) -> Self:
        """Return the weighted least-squares line through the features of all `spectra`.

        Raises:
            PulsesmithError: The features do not lie on a line, or the line's offset is implausible.
        """
        pairs = [(spectrum, feature) for spectrum in spectra for feature in spectrum.features]
        energies, charges, statistical_errors, systematic_errors = np.array(
            [(f.energy_kevee, f.charge, f.statistical_error, f.systematic_error) for _, f in pairs]
        ).T
        # The systematic error scales all points together, so it does not weight them.
        errors_kevee = np.hypot(statistical_errors / charges, 0.002) * energies
        has_offset = energies.max() >= _MIN_ENERGY_RATIO * energies.min()
        design = np.column_stack([charges, np.ones_like(charges)][: 1 + has_offset]) / errors_kevee[:, None]
        covariance = np.linalg.inv(design.T @ design)
        coefficients = covariance @ design.T @ (energies / errors_kevee)
        slope, offset = float(coefficients[0]), float(coefficients[1:].sum())
        residuals = offset + slope * charges - energies
        scale = max(np.sum((residuals / errors_kevee) ** 2) / max(len(pairs) - len(coefficients), 1), 1)
        parameter_errors = np.sqrt(scale * covariance.diagonal())
        points = tuple(
            CalibrationPoint(
                source=spectrum.source.title,
                kind=feature.kind,
                energy_kevee=feature.energy_kevee,
                charge=feature.charge,
                charge_error=np.hypot(feature.statistical_error, feature.systematic_error),
                resolution=feature.resolution,
                residual_kevee=residual,
                reduced_chi_square=spectrum.reduced_chi_square,
            )
            for (spectrum, feature), residual in zip(pairs, residuals, strict=True)
        )
        is_outlier = np.abs(residuals) > 3 * errors_kevee + _MAX_NONLINEARITY * energies
        if is_outlier.any() or abs(offset) > _MAX_OFFSET_FRACTION * energies.min():
            gains = ", ".join(
                f"{p.charge / p.energy_kevee:.3g} at {p.energy_kevee:.0f} keVee ({p.source})" for p in points
            )
            raise PulsesmithError(
                f"the fitted positions disagree, in codes per keVee: {gains}; "
                "check the sources' names, and that the runs have the same gain"
            )
        return cls(
            kevee_per_charge=slope,
            kevee_per_charge_error=np.hypot(parameter_errors[0], slope * np.mean(systematic_errors / charges)),
            offset_kevee=offset,
            offset_kevee_error=parameter_errors[1] if has_offset else None,
            points=points,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as the JSON of `pulsesmith calibrate --json` has them."""
        return self.model_dump(mode="json")

    def __str__(self) -> str:
        lines = [
            f"{point.source}: the {point.energy_kevee:.0f} keVee {point.kind} is at a charge of {point.charge:,.0f} ± "
            f"{point.charge_error:,.0f} codes, with {point.resolution:.1%} FWHM and a residual of "
            f"{point.residual_kevee:+z.1f} keVee."
            for point in self.points
        ]
        offset = (
            "the offset is fixed at 0, because it needs a second energy"
            if self.offset_kevee_error is None
            else f"the offset is {self.offset_kevee:z.1f} ± {self.offset_kevee_error:.1f} keVee"
        )
        slope = f"{self.kevee_per_charge:.4g} ± {self.kevee_per_charge_error:.2g}"
        return "\n".join([*lines, f"The slope is {slope} keVee per code of charge, and {offset}."])
