"""The FIR's selection logic, sample by sample, independent of the reference."""

from pulsesmith.model import REASONS


def run_scalar_fir(model, samples, baselines=None):
    """Return the events of the FIR `model` in `samples`, computed one sample at a time in Python integers.

    `baselines` holds the raw code of each sample's baseline; the default is the model's fixed baseline.
    """
    fir, conditioning = model.decision, model.conditioning
    baselines = baselines or [conditioning.fixed_baseline] * len(samples)
    points = [0] * fir.peak_tap_index + [
        conditioning.sign * (int(code) - level) for code, level in zip(samples, baselines, strict=True)
    ]
    events, pulse, dead_time_end = [], [], 0
    for time in range(len(samples) - fir.lookahead):
        window = points[time : time + fir.taps]
        point, next_point = window[fir.peak_tap_index : fir.peak_tap_index + 2]
        if pulse or point > fir.threshold:
            sums = (
                sum(coefficient * value for coefficient, value in zip(template, window, strict=True))
                for template in fir.templates
            )
            pulse.append((point, *((correlation + 2 ** (fir.shift - 1)) >> fir.shift for correlation in sums)))
        if not pulse or next_point > fir.release or next_point > fir.threshold:
            continue
        (height, low_correlation, high_correlation), start = map(max, zip(*pulse, strict=True)), time + 1 - len(pulse)
        charge, pulse = sum(measurement[0] for measurement in pulse), []
        margin = high_correlation - low_correlation + fir.height_weight * (height - fir.tie_height)
        discharge_result = ("rejected", "clipped") if fir.discharge is None else (model.classes[fir.discharge], "")
        raw_peak = max(conditioning.sign * int(code) for code in samples[start : time + 1])
        if (
            height >= conditioning.sign * (fir.saturation - conditioning.fixed_baseline)
            or raw_peak >= conditioning.sign * fir.saturation
        ):
            result = discharge_result
        elif min(low_correlation, high_correlation) <= fir.base_reference:
            result = "rejected", "other"
        elif fir.discharge_slope and min(low_correlation, high_correlation) < fir.discharge_slope * height:
            result = discharge_result
        else:
            result = model.classes[fir.labels[margin > 0 or (margin == 0 and height >= fir.tie_height)]], ""
        if start >= dead_time_end:
            events.append((abs(margin), charge, *result, height, start))
            dead_time_end = time + 1 + fir.dead_time if result == discharge_result else 0
    return events


def decode_events(model, events):
    """Return the `events` of `model` in the format of `run_scalar_fir`."""
    return [
        (abs(event[0]), event[1], model.label_names[event[2]], REASONS[event[3]], *event[4:])
        for event in events.tolist()
    ]
