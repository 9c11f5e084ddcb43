"""Slow cases that `make exhaustive` runs and `make test` omits, so that CI stays within 30 minutes.

Other cases of each listed test still run in `make test`.
"""

import re

import pytest

# For each test, a pattern for the IDs of the omitted cases.
EXHAUSTIVE_CASES = {
    "test_example_program_passes_sanitizers": r".*-clang",
    "test_default_model_meets_cost_budget_and_estimate": r"clyc",
    "test_core_is_bit_exact_at_full_throughput_without_fifo_overflow": (
        r"1024 points|gates alone.*|gates-ratio|anchors-edge|spectrum|gates-wide|background-spectrum"
    ),
    "test_core_is_bit_exact_with_latency_of_8_clocks": r"wide",
    "test_verify_reports_whether_core_fits_board": r"zcu102-.*",
    "test_results_and_logits_are_exact": r"anchors-peak|lowest-bins",
    "test_trained_models_are_exact_on_real_pulses": r"auto|fdpm-nonlinear",
    "test_synthesized_netlist_matches_reference": r"tuned",
    "test_recorded_pulses_are_bit_exact": r"clyc",
    "test_clyc_cross_validation_error_count_is_below_5": r"fdpm-nonlinear-.*",
    "test_ej309_firmware_is_bit_exact_and_quantization_changes_few_labels": r".*nonlinear-default|c-fdpm-linear-.*",
    "test_cut_and_mixed_run_support_third_class": r"fdpm-linear-.*",
    "test_cut_uses_mixed_run_gammas_above_gamma_source_energy": r"2500",
    "test_mixed_run_is_detected_from_bands": r"0\.8",
    "test_pulses_in_long_records_are_not_rejected": r"400-0",
    "test_records_without_pulses_are_evaluated": r"True-make_(spectrum|mlp)_model|False-make_fir_model",
    "test_small_sets_are_evaluated_without_excluding_shape": r"event_counts3",
}


def mark_exhaustive_cases(items):
    """Add the marker `exhaustive` to those of the collected `items` that `EXHAUSTIVE_CASES` lists."""
    for item in items:
        pattern = EXHAUSTIVE_CASES.get(item.originalname)
        if pattern and re.fullmatch(pattern, item.callspec.id):
            item.add_marker(pytest.mark.exhaustive)
