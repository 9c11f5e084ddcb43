"""The feature stages that a model file can name by their `kind`. A new stage is one more member of `Features`."""

from pulsesmith.model.stages.gates import Gates
from pulsesmith.model.stages.samples import Samples
from pulsesmith.model.stages.spectrum import Spectrum

type Features = Spectrum | Samples | Gates
