"""Named factories for every model structure that the back ends are tested with."""

from collections.abc import Callable
from functools import partial

import numpy as np

import pulsesmith as ps
from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.model import Model
from pulsesmith.training.quantization import quantize_network
from tests.support.models import (
    ALIGNED_MODELS,
    FIR_SHAPES,
    MLP_SHAPES,
    add_energy_stages,
    add_front_end,
    add_restorer,
    make_fir_model,
    make_gates_model,
    make_mlp_model,
    make_spectrum_model,
)

SHAPES = {
    "plain": {},
    "unsigned-16": {"bits": 16, "size": 128, "hidden": (7,), "baseline": (3, 256), "start": 1},
    "padded": {"size": 64, "points": 37, "signed": True, "bits": 16, "polarity": "positive", "baseline": (0, 1)},
    "skipping": {"size": 32, "decimation": 3, "start": 5, "classes": ("a", "b", "c"), "hidden": (6, 4)},
    "summing": {"size": 512, "points": 301, "decimation": 6, "samples_per_point": 5, "bits": 16, "score_shift": 16},
    "widest": {
        "size": 1024,
        "decimation": 16,
        "samples_per_point": 16,
        "bits": 16,
        "baseline": (0, 256),
        "score_shift": 0,
    },
    "two-points": {"size": 32, "points": 2, "bits": 8, "baseline": (0, 2)},
    "unnormalised": {"size": 64, "hidden": (5,), "nominal_charge": 3000},
}


def replace_fields(model, **fields):
    """Return a validated copy of `model` with the top-level `fields` replaced."""
    return ps.Model.model_validate(model.model_dump() | fields)


def make_float_layers(*sizes):
    """Return random float layers of `sizes`, for 16-bit features. The units differ in scale, like trained ones."""
    rng = np.random.default_rng(0)
    shapes = list(zip(sizes[1:], sizes, strict=False))
    layers = [
        Affine(rng.normal(size=shape) / rng.uniform(1, 9, (shape[0], 1)), rng.normal(size=shape[0])) for shape in shapes
    ]
    return [Affine(layers[0].weights / 4000, layers[0].biases), *layers[1:]]


def requantize_model(model, *hidden_sizes):
    """Return `model` with random layers of `hidden_sizes`, quantized as training quantizes them."""
    float_layers = make_float_layers(len(model.layers[0].weights[0]), *hidden_sizes, len(model.layers[-1].biases))
    document = quantize_network(
        float_layers, model.classes, model.input, model.conditioning, model.features
    ).model_dump()
    return replace_fields(
        model,
        layers=document["layers"],
        decision=document["decision"] | model.decision.model_dump(include={"cut", "background"}),
    )


def build_constant_model(biases, background, cut):
    """Return a model with a `background` whose outputs are `biases` and whose cut is `cut`, for every record."""
    model = make_gates_model(hidden=(), classes=tuple("abcdefg"[: len(biases)]), background=background)
    layer = model.layers[0].model_dump() | {
        "shift": 0,
        "biases": biases,
        "weights": np.zeros_like(model.layers[0].weights).tolist(),
    }
    decision = model.decision.model_dump() | {"cut": {"first": 0, "knots": (cut, cut)}}
    return replace_fields(model, layers=[layer], decision=decision, rejection=None)


# Biases, background and cut, and the expected label and score.
BACKGROUND_CASES = [
    ((3, 10, 10), 0, 6, 1, 1),
    ((10, 3, 10), 1, 7, 1, 0),
    ((10, 10, 3), 2, 8, 2, -1),
    ((9, 4, 2, 4), 0, -6, 1, 1),
    ((-5, -5, -5, -5, -5), 0, -1, 1, 1),
    ((1, 2, 9, 3, 3), 2, -7, 3, 1),
    ((-(2**31), 2**31 - 1, -(2**31)), 1, 5, 1, -(2**31)),
]


def make_all_shifts_model():
    """Return a gates model that uses every valid gate shift."""
    model = make_gates_model(widths=(1, 2) * 14, hidden=(), bits=16, baseline=(0, 2))
    return replace_fields(
        model,
        features=model.features.model_dump() | {"shifts": range(28)},
        decision={"kind": "margin", "shift": 9, "unit": 1, "cut": model.decision.cut},
    )


def make_coarse_fir_model(**options):
    """Return `make_fir_model(**options)` with 3 fewer bits in each coefficient."""
    model = make_fir_model(**options)
    templates = (np.array(model.decision.templates) >> 3).tolist()
    return replace_fields(model, decision=model.decision.model_dump() | {"templates": templates, "shift": 7})


MODELS: dict[str, Callable[[], Model]] = {
    **{shape: partial(make_spectrum_model, **options) for shape, options in SHAPES.items()},
    **{f"mlp-{shape}": partial(make_mlp_model, **options) for shape, options in MLP_SHAPES.items()},
    **{f"fir-{shape}": partial(make_fir_model, **options) for shape, options in FIR_SHAPES.items()},
    **ALIGNED_MODELS,
    # 16-bit coefficients, as training gives a wide ADC, and a window that spans several chunks.
    "fir-packed": lambda: make_coarse_fir_model(taps=31, peak_tap_index=12, points=151, bits=12),
    "fir-restorer": lambda: add_restorer(
        make_coarse_fir_model(taps=20, peak_tap_index=3, bits=12, height_weight=2, dead_time=30)
    ),
    "gates-quantized": lambda: requantize_model(
        make_gates_model(widths=(9, 1, 2, 3, 5, 8, 13, 4), classes=tuple("abcd")), 7, 10
    ),
    # The default for a fast scintillator: a baseline and a search that are long enough for the packed kernel's LDM.
    "long-search": lambda: requantize_model(
        make_gates_model(
            widths=(28, 2, 1, 1, 1, 2, 3, 4, 6, 8, 10, 12),
            hidden=(),
            baseline=(0, 64),
            start=66,
            search=(64, 150),
            block=2,
            anchors=(70, 104),
        )
    ),
    "gates-every-shift": make_all_shifts_model,
    "aligned-mlp": lambda: add_energy_stages(make_mlp_model(points=21, classes=("a", "b"), start=8), block=21),
    "front-end": lambda: add_front_end(make_gates_model(edge=3, search=(2, 41))),
}
