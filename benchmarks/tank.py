"""The simulated water Cherenkov tank: the integer models against a float network, and the accuracy of `label`."""

import numpy as np
import torch

import pulsesmith as ps
from pulsesmith.model.provenance import HeldOutResults
from tests.support.float_network import TRAINING_EVENT_COUNT, measure_float_accuracy


def print_class_metrics(kind: str, recipe: str) -> None:
    """Train a `kind` model with `recipe`, and print the metrics of table 4 of Garcia et al. for 90,000 events."""
    model = ps.train(ps.simulate("water-cherenkov", TRAINING_EVENT_COUNT, seed=1), model=kind, recipe=recipe)
    test_set = ps.simulate("water-cherenkov", 90_000, seed=2)
    labels = model.reference(test_set)["label"]
    confusion = [np.bincount(labels[test_set.labels == name], minlength=4).tolist() for name in model.classes]
    assert model.training
    results: HeldOutResults = model.training.held_out.model_copy(update={"confusion": confusion})
    accuracy = 1 - results.errors / results.events
    print(f"{kind}, {recipe} recipe, {model.shape}: {accuracy:.2%}, kappa {results.kappa:.3f}")
    for label, name in enumerate(model.classes):
        print(
            f"  {name}: {confusion[label]}",
            *(f"{metric} {rate:.2%}" for metric, rate in results.compute_class_metrics(label)._asdict().items()),
        )


def main() -> None:
    """Print the measurements."""
    torch.set_num_threads(1)
    run = ps.simulate("water-cherenkov", 90_000, seed=3)
    for method in ("clusters", "decay"):
        labelled_run = ps.label(run, method=method)
        agreement = np.mean(labelled_run.labels == run[labelled_run.findings.events].labels)
        print(f"label --method {method}: retains {len(labelled_run):,} of {len(run):,}; accuracy {agreement:.2%}")
    for kind in ("mlp", "fir"):
        for recipe in ("default", "paper"):
            print_class_metrics(kind, recipe)
    print(f"float network, 64-512-256-3: {measure_float_accuracy(512, 40):.2%}")


if __name__ == "__main__":
    main()
