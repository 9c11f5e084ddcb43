"""Small random models that combine the stages in ways that training does not."""

import numpy as np

from pulsesmith.model import Adc, Model, Spectrum


def make_random_pipeline(seed, kind):
    """Return the random model of `seed`, with features of `kind`."""
    rng = np.random.default_rng(seed)

    def sample_integer(low, high):
        return int(rng.integers(low, high + 1))

    def choose_item(*choices):
        return choices[sample_integer(0, len(choices) - 1)]

    adc, point_count = (
        Adc(bits=choose_item(8, 10, 14, 16), signed=choose_item(False, True)),
        choose_item(2, 3, sample_integer(4, 30), sample_integer(4, 30)),
    )
    decimation = 1 if kind == "gates" else choose_item(1, 1, 2, 3, 5)
    samples_per_point, start = sample_integer(1, decimation), choose_item(0, sample_integer(0, 20))
    window_length = (point_count - 1) * decimation + samples_per_point
    record_length = start + window_length + choose_item(0, sample_integer(0, 40))
    baseline_length = 2 ** sample_integer(0, record_length.bit_length() - 1)
    conditioning = {
        "polarity": choose_item("positive", "negative"),
        "baseline": choose_item(
            None,
            *(
                {"start": baseline_start, "length": baseline_length}
                for baseline_start in (0, 0, sample_integer(0, record_length - baseline_length))
            ),
        ),
        "fixed_baseline": sample_integer(*adc.range),
        "window": {
            "start": start,
            "points": point_count,
            "decimation": decimation,
            "samples_per_point": samples_per_point,
        },
        "normalise": "none",
    }
    class_count, rejection = choose_item(2, 2, 2, 3, 4, 7), None
    if choose_item(False, True):
        search_start = choose_item(0, sample_integer(0, record_length - 1))
        search_stop = choose_item(record_length, sample_integer(search_start + 1, record_length))
        edge = min(choose_item(0, 1, 2, 5), (search_stop - search_start) // 2)
        nominal, max_shift = sample_integer(search_start, search_stop - 1), choose_item(0, 2, 99, 99)
        conditioning["alignment"] = {
            "start": search_start,
            "stop": search_stop,
            "edge": edge,
            "nominal": nominal,
            "max_shift": max_shift,
        }
        pile_up = {
            "block": min(choose_item(1, 2, 3, 7), window_length),
            "floor": choose_item(0, 9, 2**24),
            "slope": choose_item(0, 77, 300, 2**14),
        }
        saturation = adc.range[conditioning["polarity"] == "positive"]
        rules = {"saturation": saturation, "smallest_charge": choose_item(-(2**31), 0, 50), "pile_up": pile_up}
        rejection = choose_item(None, rules, rules)

    if kind == "gates":
        gate_edges = np.unique([0, 1, point_count, *rng.integers(1, point_count, sample_integer(0, 9))])
        shifts = [choose_item(0, 27, *[sample_integer(5, 14)] * 4) for _ in gate_edges[1:]]
        energy = choose_item(None, (0, 7936), (700, 2900))
        features = {"kind": kind, "widths": np.diff(gate_edges).tolist(), "shifts": shifts, "energy": energy}
        input_count = len(shifts) + bool(energy)
    elif kind == "samples":
        features = {"kind": kind, "shift": choose_item(0, 0, 0, 1, 3, 48), "rounding_mode": choose_item("up", "even")}
        features["limits"], input_count = choose_item(None, None, (-37, 100)), point_count
        conditioning |= choose_item({}, {}, {"normalise": "area", "area": choose_item(32_000, 500)})
    else:
        features = Spectrum(kind=kind, size=32)
        conditioning |= {"normalise": "charge", "area": features.max_area}
        input_count = features.count

    # One layer without a shift lets every bit of every feature reach the score. Few weights make classes tie.
    output_count, max_weight = 1 if class_count == 2 else class_count, choose_item(1, 9, 9, 2**15 - 1)
    layer = {
        "kind": "dense",
        "activation": "none",
        "shift": 0,
        "biases": rng.integers(-1, 2, output_count).tolist(),
        "weights": (
            rng.integers(1, max_weight + 1, (output_count, input_count))
            * rng.choice([-1, 1], (output_count, input_count))
        ).tolist(),
    }
    if kind == "samples" and choose_item(False, True):
        layer["weights"] = (
            np.array(layer["weights"]) * (np.arange(input_count) >= min(baseline_length, input_count - 1))
        ).tolist()
    decision = {"kind": "margin", "shift": choose_item(0, 0, 2, 17), "unit": 1}
    if class_count == 2 and choose_item(False, True):
        max_knot = choose_item(3, 2**22)
        decision["cut"] = {
            "first": sample_integer(0, 3000),
            "knots": rng.integers(-max_knot, max_knot + 1, choose_item(2, 9, 64)).tolist(),
        }
    # These are drawn last, so that they change no other part of a seed's model.
    if rejection and choose_item(False, True, True):
        rejection["anchors"] = sorted(
            [
                choose_item(search_start, sample_integer(search_start, search_stop - 1)),
                choose_item(search_stop - 1, sample_integer(search_start, search_stop - 1)),
            ]
        )
    if class_count > 2 and choose_item(False, True, True):
        max_knot = choose_item(1, 3, 2**22)
        decision["cut"] = {"first": sample_integer(0, 3000), "knots": rng.integers(-max_knot, max_knot + 1, 9).tolist()}
        decision["background"] = sample_integer(0, class_count - 1)
    return Model(
        classes=[f"class {index}" for index in range(class_count)],
        input={"record_length": record_length, "sample_rate_hz": 125e6, "adc": adc},
        conditioning=conditioning,
        features=features,
        layers=[layer],
        decision=decision,
        rejection=rejection,
    )
