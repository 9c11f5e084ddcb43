"""Models with random weights, which reach corner cases of the arithmetic that trained models do not."""

import numpy as np

from pulsesmith.model import (
    Adc,
    Baseline,
    Conditioning,
    Decision,
    Dense,
    Gates,
    Input,
    Model,
    Samples,
    Spectrum,
    Window,
)


def make_spectrum_model(
    *,
    size=256,
    bits=12,
    signed=False,
    hidden=(),
    classes=("gamma", "neutron"),
    polarity="negative",
    baseline=(0, 16),
    start=0,
    points=None,
    decimation=1,
    samples_per_point=1,
    score_shift=4,
    nominal_charge=None,
    bin_count=None,
    seed=0,
):
    """Return a spectrum model. `hidden` holds the hidden layers' sizes, and `baseline` a start and a length.

    The other arguments set the model fields of the same names, and `seed` the weights.
    """
    rng = np.random.default_rng(seed)
    features = Spectrum(kind="spectrum", size=size, bin_count=bin_count)
    window = Window(start=start, points=points or size, decimation=decimation, samples_per_point=samples_per_point)
    widths = [features.count, *hidden, 1 if len(classes) == 2 else len(classes)]
    layers = []
    for index in range(len(widths) - 1):
        is_last = index == len(hidden)
        layers.append(
            Dense(
                kind="dense",
                activation="none" if is_last else "relu",
                shift=(8 if hidden else 0) if is_last else 17,
                biases=rng.integers(-(2**16), 2**16, widths[index + 1]).tolist(),
                weights=rng.integers(-(2**15), 2**15, (widths[index + 1], widths[index])).tolist(),
            )
        )
    return Model(
        classes=classes,
        input=Input(
            record_length=max(window.stop, sum(baseline)), sample_rate_hz=250e6, adc=Adc(bits=bits, signed=signed)
        ),
        conditioning=Conditioning(
            polarity=polarity,
            baseline=Baseline(start=baseline[0], length=baseline[1]),
            window=window,
            area=features.max_area,
            normalise="none" if nominal_charge else "charge",
            nominal_charge=nominal_charge,
        ),
        features=features,
        layers=layers,
        decision=Decision(kind="margin", shift=score_shift, unit=1),
    )


def _assemble_model(
    points, bits, signed, polarity, baseline, start, classes, stages, decimation=1, samples_per_point=1, **scaling
):
    adc, window = (
        Adc(bits=bits, signed=signed),
        Window(start=start, points=points, decimation=decimation, samples_per_point=samples_per_point),
    )
    low, high = adc.range
    return Model(
        classes=classes,
        input=Input(record_length=max(window.stop, sum(baseline or ())), sample_rate_hz=125e6, adc=adc),
        conditioning=Conditioning(
            polarity=polarity,
            baseline=baseline and Baseline(start=baseline[0], length=baseline[1]),
            fixed_baseline=low + (high - low) * (1 if polarity == "positive" else 7) // 8,
            window=window,
            **scaling,
        ),
        **stages,
    )


def make_mlp_model(
    *,
    points=64,
    hidden=(16, 8),
    classes=("electron", "muon", "discharge"),
    bits=14,
    signed=True,
    polarity="positive",
    baseline=(0, 8),
    start=0,
    normalise=False,
    rounding_mode="up",
    input_shift=0,
    weight_bits=6,
    seed=0,
    **window,
):
    """Return a pruned MLP on samples, with 8-bit activations that saturate on some records.

    The arguments are those of `make_spectrum_model`; `window` holds further fields of `Window`.
    """
    rng = np.random.default_rng(seed)
    widths = [points, *hidden, 1 if len(classes) == 2 else len(classes)]
    layers, input_bits = [], 12 if normalise else bits - input_shift
    for index, shape in enumerate(zip(widths[1:], widths, strict=False)):
        is_last, sum_bits = index == len(hidden), (8 if index else input_bits) + weight_bits
        weights = rng.integers(-(2 ** (weight_bits - 1)), 2 ** (weight_bits - 1), shape)
        layers.append(
            Dense(
                kind="dense",
                activation="none" if is_last else "relu",
                shift=0 if is_last else max(sum_bits - 9, 0),
                rounding_mode=rounding_mode,
                limits=None if is_last else (0, 255),
                biases=rng.integers(-(2 ** (sum_bits - 4)), 2 ** (sum_bits - 3), shape[0]).tolist(),
                weights=(weights * (rng.random(shape) < (0.3 if shape[1] > 16 else 0.8))).tolist(),
            )
        )
    limits = (-(2 ** (input_bits - 2)), 2 ** (input_bits - 2) - 1) if input_shift else None
    stages = {
        "features": Samples(kind="samples", shift=input_shift, rounding_mode=rounding_mode, limits=limits),
        "layers": layers,
        "decision": Decision(kind="margin", shift=0, unit=1),
    }
    scaling = {"normalise": "area", "area": 32_000} if normalise else {"normalise": "none"}
    return _assemble_model(points, bits, signed, polarity, baseline, start, classes, stages, **window, **scaling)


def make_fir_model(
    *,
    taps=64,
    peak_tap_index=8,
    points=56,
    classes=("electron", "muon", "discharge"),
    labels=(0, 1),
    bits=14,
    signed=True,
    polarity="positive",
    baseline=(0, 8),
    start=8,
    seed=0,
    **settings,
):
    """Return a FIR model with two decaying, noisy templates, whose coefficients all differ.

    The arguments are those of `make_spectrum_model`; `settings` overrides fields of `Fir`.
    """
    rng, time = np.random.default_rng(seed), np.arange(taps) - peak_tap_index
    shapes = [(time >= 0) * np.exp(-np.abs(time) / decay) + rng.normal(0, 0.03, taps) for decay in (2, 4)]
    templates = [np.clip((shape - shape.mean()) / shape.std(), -7.9, 7.9) * 2**14 for shape in shapes]
    low, high = Adc(bits=bits, signed=signed).range
    fir = {
        "kind": "fir",
        "templates": np.rint(templates).astype(int).tolist(),
        "labels": labels,
        "discharge": ({0, 1, 2} - set(labels)).pop() if len(classes) == 3 else None,
        "peak_tap_index": peak_tap_index,
        "shift": 10,
        "threshold": 2 ** (bits - 6),
        "release": 2 ** (bits - 7),
        "base_reference": 2 ** (bits + 1),
        "tie_height": 2 ** (bits - 2),
        "saturation": high if polarity == "positive" else low,
    }
    stages = {"features": Samples(kind="samples", shift=0), "layers": (), "decision": fir | settings}
    return _assemble_model(points, bits, signed, polarity, baseline, start, classes, stages, normalise="none")


MLP_SHAPES = {
    "plain": {},
    "normalised": {"normalise": True, "points": 21, "hidden": (5,), "classes": ("a", "b"), "polarity": "negative"},
    "imported": {"baseline": None, "rounding_mode": "even", "input_shift": 3, "points": 12, "hidden": (9, 7, 3)},
    "wide": {
        "bits": 16,
        "signed": False,
        "decimation": 3,
        "samples_per_point": 2,
        "start": 9,
        "weight_bits": 16,
        "points": 30,
    },
}
FIR_SHAPES = {
    "plain": {},
    "two-classes": {
        "classes": ("a", "b"),
        "labels": (1, 0),
        "taps": 9,
        "peak_tap_index": 7,
        "points": 40,
        "height_weight": 8,
    },
    "wide": {
        "bits": 16,
        "signed": False,
        "polarity": "negative",
        "labels": (2, 0),
        "taps": 16,
        "peak_tap_index": 0,
        "start": 11,
    },
    "tuned": {"taps": 24, "peak_tap_index": 3, "bits": 10, "height_weight": 4, "discharge_slope": 60, "dead_time": 30},
    "fixed-baseline": {
        "bits": 8,
        "baseline": None,
        "start": 0,
        "points": 12,
        "taps": 5,
        "peak_tap_index": 2,
        "release": 99,
    },
}


def add_energy_stages(model, *, edge=0, max_shift=999, search=(10, 30), block=4, anchors=None, background=None, seed=0):
    """Return `model` with an alignment, a rejection and, for two classes or with a `background`, a cut.

    `search`, `edge` and `max_shift` configure the alignment, `block` and `anchors` the rejection, and `seed` the cut.
    """
    rng, (low, high), bits = np.random.default_rng(seed), model.input.adc.range, model.input.adc.bits
    document = model.model_dump(exclude_defaults=True)
    document["input"]["record_length"] = max(model.input.record_length + 7, search[1])
    alignment = {
        "start": search[0],
        "stop": search[1],
        "edge": edge,
        "nominal": sum(search) // 2,
        "max_shift": max_shift,
    }
    document["conditioning"]["alignment"] = alignment
    document["rejection"] = {
        "saturation": high - 1 if model.conditioning.sign > 0 else low + 1,
        "smallest_charge": 2 ** (bits - 5),
        "pile_up": {"block": block, "floor": 2 ** (bits - 6), "slope": 77},
        "anchors": anchors,
    }
    document["decision"]["background"] = background
    if len(model.classes) == 2 or background is not None:
        document["decision"]["cut"] = {
            "first": 256 * (bits - 4) + 37,
            "knots": rng.integers(-(2**22), 2**22, 9).tolist(),
        }
    return Model.model_validate(document)


def add_restorer(model, **changes):
    """Return the FIR `model` with a baseline restorer, whose fields `changes` overrides."""
    document = model.model_dump(exclude_defaults=True)
    restorer = {"settling": model.decision.taps // 2 + 1, "timeout": 9} | changes
    document["decision"] |= {"restorer": restorer, "histogram_shift": model.input.adc.bits - 4}
    return Model.model_validate(document)


def add_front_end(model, **changes):
    """Return `model` with a front end, whose fields `changes` overrides."""
    (low, high), length = model.input.adc.range, model.input.record_length
    threshold, baseline = 2 ** (model.input.adc.bits - 7) + 3, model.conditioning.baseline
    front_end = {
        "threshold": threshold,
        "release": threshold // 4,
        "hold_off": length // 5,
        "pre_trigger": min(max(baseline.stop if baseline else 0, length // 6, 1), length // 2),
        "reacquire_timeout": 8 + length // 8,
        "saturation": high if model.conditioning.sign > 0 else low,
        "histogram_shift": model.input.adc.bits - 4,
    }
    return Model.model_validate(model.model_dump(exclude_defaults=True) | {"front_end": front_end | changes})


def make_gates_model(
    *,
    widths=(20, 2, 1, 1, 3, 8, 17),
    hidden=(8,),
    classes=("gamma", "neutron"),
    bits=12,
    signed=False,
    polarity="negative",
    baseline=(0, 16),
    start=6,
    seed=0,
    **energy_options,
):
    """Return a gates model, some of whose gates saturate. `energy_options` go to `add_energy_stages`."""
    rng = np.random.default_rng(seed)
    energy = (256 * (bits - 5), 256 * (bits + 2)) if hidden else None
    features = Gates(kind="gates", widths=widths, shifts=rng.integers(9, 14, len(widths)).tolist(), energy=energy)
    sizes = [len(features.ranges), *hidden, 1 if len(classes) == 2 else len(classes)]
    layers = [
        Dense(
            kind="dense",
            activation="relu" if index < len(hidden) else "none",
            shift=17 if index else 8,
            biases=rng.integers(-(2**28), 2**28, shape[0]).tolist(),
            weights=rng.integers(-(2**15), 2**15, shape).tolist(),
        )
        for index, shape in enumerate(zip(sizes[1:], sizes, strict=False))
    ]
    stages = {"features": features, "layers": layers, "decision": Decision(kind="margin", shift=0, unit=1)}
    model = _assemble_model(sum(widths), bits, signed, polarity, baseline, start, classes, stages, normalise="none")
    return add_energy_stages(model, seed=seed, **energy_options)


# The structures that the default recipe trains.
ALIGNED_MODELS = {
    "gates": make_gates_model,
    "gates-ratio": lambda: make_gates_model(widths=(3, 30), hidden=(), bits=8, edge=4, max_shift=0, block=1),
    "gates-wide": lambda: make_gates_model(
        widths=(1, 900, 2100), bits=16, baseline=(1, 256), start=250, search=(200, 400), edge=64, block=45
    ),
    "gates-three": lambda: make_gates_model(
        classes=tuple("abc"), polarity="positive", signed=True, baseline=None, max_shift=3
    ),
    "spectrum": lambda: add_energy_stages(
        make_spectrum_model(size=64, decimation=3, samples_per_point=3, start=4), edge=4, block=7
    ),
    "lowest-bins": lambda: add_energy_stages(
        make_spectrum_model(size=128, bin_count=11, hidden=(5,), start=9, points=100)
    ),
    "anchors-peak": lambda: make_gates_model(
        classes=tuple("abc"), hidden=(), search=(16, 45), anchors=(19, 37), background=0
    ),
    "anchors-edge": lambda: make_gates_model(
        classes=tuple("abcde"),
        polarity="positive",
        signed=True,
        search=(16, 41),
        edge=3,
        max_shift=0,
        anchors=(21, 33),
        background=3,
        hidden=(),
    ),
    "background-spectrum": lambda: add_energy_stages(
        make_spectrum_model(size=32, start=16, classes=tuple("abcd"), polarity="positive", bits=16),
        search=(16, 35),
        anchors=(17, 30),
        background=1,
    ),
}
