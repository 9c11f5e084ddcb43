"""The joint fit of several candidates."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.data.dataset import build_dataset
from pulsesmith.model import Baseline, Gates
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.networks.ensemble import fit_ensembles
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.class_roles import ClassRoles
from pulsesmith.training.preparation.events import Events
from pulsesmith.training.preparation.matching import balance_classes
from pulsesmith.training.search.candidates import Candidate
from tests.support.models import make_gates_model


def test_joint_fit_equals_single_fit():
    recording = ps.simulate("ej309", 1000)
    data = {name: recording.records[recording.labels == name][:300] for name in ("gamma", "neutron")}
    dataset = build_dataset(data, "250MHz", 12)
    settings = TrainingOptions(seed=0, epochs=1, model="gates")
    context = TrainingContext(dataset, settings, np.arange(600), np.arange(0), print)
    examples = balance_classes(context, Events(context.training_indices, dataset.labels, *np.zeros((3, 600))))
    base_conditioning = make_gates_model().conditioning
    window = base_conditioning.window.model_copy(update={"start": 90, "points": 30})
    conditioning = base_conditioning.model_copy(
        update={"window": window, "baseline": Baseline(start=0, length=64), "alignment": None}
    )
    gates = Gates(kind="gates", widths=(10, 5, 15), shifts=(10, 10, 10))
    candidates = [Candidate("", conditioning, gates, hidden) for hidden in ((4,), ())]
    joint_fit, single_fit = (
        fit_ensembles(subset, examples, examples.assign_folds(0), ClassRoles(0, (1,)), settings, print)[-1]
        for subset in (candidates, candidates[1:])
    )
    assert np.ptp(single_fit.outputs) > 1
    assert joint_fit.outputs == pytest.approx(single_fit.outputs, abs=1e-4)
