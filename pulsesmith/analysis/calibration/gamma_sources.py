"""The gamma lines of common calibration sources."""

import re
from typing import NamedTuple

from pulsesmith.errors import PulsesmithError

ELECTRON_MASS_KEV = 510.999

type LineGroup = tuple[float, ...]
"""The energies in keV of lines that are fitted together, because a scintillator may not resolve them."""


class GammaSource(NamedTuple):
    """A nuclide, with its line groups in ascending order of energy."""

    title: str
    line_groups: tuple[LineGroup, ...]


GAMMA_SOURCES = {
    "na22": GammaSource("Na-22", ((511.0,), (1274.5,))),
    "cs137": GammaSource("Cs-137", ((661.7,),)),
    "co60": GammaSource("Co-60", ((1173.2, 1332.5),)),
    "mn54": GammaSource("Mn-54", ((834.8,),)),
    "y88": GammaSource("Y-88", ((898.0,), (1836.1,))),
    "zn65": GammaSource("Zn-65", ((1115.5,),)),
    "bi207": GammaSource("Bi-207", ((569.7,), (1063.7,))),
    "ge68": GammaSource("Ge-68", ((511.0,),)),
    "k40": GammaSource("K-40", ((1460.8,),)),
}


def find_gamma_source(name: str) -> GammaSource:
    """Return the source called `name`, which may be written as `na22`, `Na-22` or `22Na`.

    Raises:
        PulsesmithError: `name` is not a known source.
    """
    key = re.sub(r"^(\d+)([a-z]+)$", r"\2\1", re.sub(r"[\s_-]", "", name.lower()))
    if key not in GAMMA_SOURCES:
        raise PulsesmithError(f"unknown source {name!r}: choose from {', '.join(GAMMA_SOURCES)}")
    return GAMMA_SOURCES[key]


def compute_compton_edge(line_kev: float) -> float:
    """Return the maximum energy in keV that a gamma of `line_kev` transfers to an electron in one scattering."""
    return line_kev * 2 * line_kev / (ELECTRON_MASS_KEV + 2 * line_kev)
