"""The training options that the structure of a model determines."""

from typing import TYPE_CHECKING, Any

from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model

if TYPE_CHECKING:
    from pulsesmith.training.options import TrainingOptions


def get_model_kind(like: Model) -> str:
    """Return the `--model` kind that has the structure of `like`."""
    features, is_binary_and_linear = like.features, len(like.classes) == 2 and len(like.layers) == 1
    if features.kind == "gates":
        return "charge-comparison" if is_binary_and_linear and not features.energy else "gates"
    if features.kind == "spectrum":
        if is_binary_and_linear and features.bin_count:
            return "fci"
        return "fdpm-linear" if len(like.layers) == 1 else "fdpm-nonlinear"
    return "fir" if like.fir else "mlp"


def derive_options(like: Model, options: TrainingOptions) -> dict[str, Any]:
    """Return the option values that follow from `like`. Raise `PulsesmithError` if `options` contradicts one."""
    conditioning, features, front_end, window = (
        like.conditioning,
        like.features,
        like.front_end,
        like.conditioning.window,
    )
    baseline = conditioning.baseline
    values: dict[str, Any] = {
        "polarity": conditioning.polarity,
        "baseline": baseline and (baseline.start, baseline.stop),
        "front_end": bool(like.stream_front_end),
    }
    if not like.fir:
        is_normalised = bool(like.rejection) if features.kind == "gates" else conditioning.normalise != "none"
        values |= {"normalise": is_normalised, "pre_trigger": front_end and front_end.pre_trigger}
    if features.kind == "spectrum":
        values["fft_size"] = features.size
    # The fit takes these from the structure. As options they would also constrain the model that it is compared with.
    expected_values = values | {
        "recipe": "default",
        "window": (window.start, window.stop),
        "decimation": window.decimation,
        "points": window.points,
        "gates": len(features.widths) if features.kind == "gates" else None,
        "hidden": tuple(len(layer.biases) for layer in like.layers[:-1]),
        "taps": like.fir and like.fir.taps,
        "word_shift": front_end and front_end.coding.shift,
        "word_coding": front_end
        and ("twos-complement" if front_end.coding.invert_msb != like.input.adc.signed else "offset-binary"),
        "record_length": like.input.record_length,
        "weight_bits": None,
    }
    if not front_end:
        expected_values |= dict.fromkeys(("release", "hold_off") if like.fir else ("threshold", "release", "hold_off"))
    for name, expected in expected_values.items():
        if (value := getattr(options, name)) is not None and value != expected:
            raise PulsesmithError(
                f"--{name.replace('_', '-')} is {_format_value(value)}, but --like "
                + (f"requires {_format_value(expected)}" if expected not in (None, ()) else "has no such setting")
            )
    return values | _derive_cut_options(like, options)


def _derive_cut_options(like: Model, options: TrainingOptions) -> dict[str, Any]:
    """Return `even_odds` if the structure has no cut. With more than two classes, its presence is structure."""
    if options.self_label and sorted(map(str.casefold, like.classes)) != ["gamma", "neutron"]:
        raise PulsesmithError(
            f"--self-label gives the classes gamma and neutron, but --like has {', '.join(like.classes)}"
        )
    if len(like.classes) == 2 or like.decision.kind != "margin":
        return {}
    if (background := like.decision.background) is None:
        if options.mixed or options.gamma_leakage:
            flag = "--mixed" if options.mixed else "--gamma-leakage"
            raise PulsesmithError(f"{flag} needs a cut, but --like has {len(like.classes)} classes and no cut")
        return {"even_odds": True}
    if options.even_odds:
        raise PulsesmithError(f"--even-odds sets no cut, but --like has a cut against {like.classes[background]!r}")
    return {}


def _format_value(value: object) -> str:
    return str(list(value)) if isinstance(value, tuple) else str(value)
