"""Compares the firmware with the reference on every C target: each kind of model, each ADC width, and real pulses."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pulsesmith as ps
from pulsesmith.model import Fir
from pulsesmith.targets import TARGETS
from pulsesmith.targets.c_build import CTarget
from tests.support import models
from tests.support.shapes import MODELS
from tests.support.workloads import SPECTRAL, read_clyc, read_ej309, train_reference_model

EMULATED_RECORDS = 10_000


class Case(NamedTuple):
    """A model, real pulses for it, and the number of random records on the host."""

    title: str
    model: ps.Model
    pulses: tuple[ps.Recording, ...] = ()
    host_record_count: int = 100_000


def iter_shape_cases() -> Iterator[Case]:
    """Yield the tests' models with random weights, each without and with a front end or a baseline restorer."""
    for title, make_model in MODELS.items():
        model = make_model()
        yield Case(title, model, host_record_count=EMULATED_RECORDS)
        if model.stream_front_end:
            continue
        if isinstance(model.decision, Fir):
            yield Case(f"{title} with a restorer", models.add_restorer(model), host_record_count=EMULATED_RECORDS)
        else:
            yield Case(f"{title} with a front end", models.add_front_end(model), host_record_count=EMULATED_RECORDS)


def iter_width_cases() -> Iterator[Case]:
    """Yield the reference model for each ADC width, alternating between the two spectral kinds."""
    for bits in range(8, 17):
        kind = SPECTRAL[bits % 2]
        yield Case(f"{bits} bits, {kind}", train_reference_model(kind, bits), host_record_count=1_000_000)


def iter_real_cases() -> Iterator[Case]:
    """Yield models trained on real pulses, with those pulses."""
    for kind in (*SPECTRAL, "gates"):
        yield Case(f"real CLYC, {kind}", ps.train(read_clyc(), model=kind), (read_clyc(),))
        yield Case(f"real EJ-309, {kind}", ps.train(read_ej309(), model=kind), tuple(read_ej309().values()))


def main() -> None:
    """Run the selected cases, and exit with status 1 on any mismatch."""
    case_sets = {"shapes": iter_shape_cases, "widths": iter_width_cases, "real": iter_real_cases}
    # MicroPython needs an interpreter, and has a separate benchmark.
    targets = [name for name, target in TARGETS.items() if isinstance(target, CTarget) and name != "micropython"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=targets, default=targets)
    parser.add_argument("--sets", nargs="+", choices=case_sets, default=list(case_sets))
    parser.add_argument("--random", type=int, help="random records for each model, instead of the default numbers")
    options, event_counts, failure_counts = parser.parse_args(), Counter[str](), Counter[str]()
    for case in (case for name in options.sets for case in case_sets[name]()):
        for target in options.targets:
            default_count = case.host_record_count if target == "c" else EMULATED_RECORDS
            with tempfile.TemporaryDirectory() as directory:
                random_count = default_count if options.random is None else options.random
                verification = ps.verify(ps.generate(case.model, target, directory), *case.pulses, random=random_count)
            print(
                f"{case.title}, {target}: {verification.mismatches} mismatches in {verification.events:,} events",
                flush=True,
            )
            event_counts[target] += verification.events
            failure_counts[target] += verification.mismatches + verification.selftest_failures
    for target, count in event_counts.items():
        print(f"Total, {target}: {failure_counts[target]} mismatches or failed self-tests in {count:,} events")
    sys.exit(any(failure_counts.values()))


if __name__ == "__main__":
    main()
