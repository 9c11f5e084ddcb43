"""`verify` builds the files in the directory, and detects edits that change a result."""

import pytest

import pulsesmith as ps
from pulsesmith.targets.host import target as host_target
from tests.support.models import make_gates_model
from tests.support.source_edits import edit_source, increment_match

SPECTRUM_PATTERNS = {
    "bias": r"(layer_1\[1\] = \{\s*\{)(-?\d+)",
    "first weight": r"(layer_1\[1\] = .*?, \{\s*)(-?\d+)",
    "last weight": r"(layer_1\[1\] = .*?\s)(-?\d+)(?=,\s*\}\})",
    "first twiddle": r"(twiddles_128\[.*?TWIDDLE\()(-?\d+)",
    "later twiddle": r"(twiddles_32\[.*?TWIDDLE\()(-?\d+)",
    "split twiddle": r"(split_twiddles\[.*?TWIDDLE\()(-?\d+)",
    "area": r"(#define AREA )(\d+)",
    "rounding": r"(#define Q15_HALF )(\d+)",
}


@pytest.mark.parametrize("constant", SPECTRUM_PATTERNS)
def test_incremented_spectrum_constant_fails(reference_model, target, constant, tmp_path):
    edit_source(ps.generate(reference_model, target, tmp_path) / "psd.c", SPECTRUM_PATTERNS[constant], increment_match)
    verification = ps.verify(tmp_path)
    assert not verification
    assert not verification.bit_exact
    assert verification.mismatches > 0
    assert "but the reference gives" in verification.first_mismatch
    assert verification.edited_files == ["psd.c"]


@pytest.mark.parametrize(
    ("core", "pattern"),
    [
        ("cortex-m0", SPECTRUM_PATTERNS["later twiddle"]),
        ("cortex-m55", r"(first_pass_twiddles\[.*?PACK\()(-?\d+)"),
        ("cortex-m55", r"(split_table\[16\] = .*?PACK\(.*?PACK\()(-?\d+)"),
    ],
)
def test_incremented_kernel_twiddle_fails(reference_model, core, pattern, arm, tmp_path):
    edit_source(ps.generate(reference_model, core, tmp_path) / "psd.c", pattern, increment_match)
    assert ps.verify(tmp_path, random=200).mismatches > 0


GATES_PATTERNS = {
    "first knot": r"(knots\[KNOT_COUNT \+ 1\] = \{\s*)(-?\d+)",
    "inner knot": r"(knots\[KNOT_COUNT \+ 1\] = \{\s*(?:-?\d+, ){4})(-?\d+)",
    "last knot": r"(knots\[KNOT_COUNT \+ 1\] = .*?\s)(-?\d+)(?=,\s*-?\d+,\s*\})",
    "shift": r"(sums\[2\], normalizer, )(\d+)",
    "gate width": r"(sums\[1\] = sum_gate\(&window\[\d+\], )(\d+)",
    "energy limit": r"(compute_log_charge\(charge\), )(\d+)",
    **{
        macro: rf"(#define {macro} \(?)(\d+)"
        for macro in (
            "SEARCH_START",
            "SEARCH_STOP",
            "EDGE_LENGTH",
            "NOMINAL_ANCHOR",
            "FIRST_KNOT",
            "SATURATION",
            "MIN_CHARGE",
            "VALLEY_FLOOR",
            "VALLEY_SLOPE",
        )
    },
}


@pytest.mark.parametrize("constant", GATES_PATTERNS)
def test_incremented_gates_constant_fails(target, constant, tmp_path):
    edit_source(
        ps.generate(make_gates_model(edge=4), target, tmp_path) / "psd.c", GATES_PATTERNS[constant], increment_match
    )
    assert ps.verify(tmp_path).mismatches > 0


def test_incorrect_selftest_vector_fails(reference_model, target, tmp_path):
    edit_source(ps.generate(reference_model, target, tmp_path) / "psd_selftest.c", r"(\{ \{)(-?\d+)", increment_match)
    verification = ps.verify(tmp_path)
    assert (verification.bit_exact, verification.mismatches, verification.selftest_failures) == (False, 0, 1)


@pytest.mark.parametrize("macro", ["RECORD_LENGTH", "LABEL_SLOW", "SCORE_UNIT"])
def test_incremented_header_constant_fails(reference_model, target, macro, tmp_path):
    edit_source(
        ps.generate(reference_model, target, tmp_path) / "psd.h", rf"(#define PSD_{macro} )(\d+)", increment_match
    )
    with pytest.raises(ps.PulsesmithError, match=f"PSD_{macro} differs from the model"):
        ps.verify(tmp_path)


def test_comment_edit_passes_and_is_reported(reference_model, tmp_path):
    edit_source(ps.generate(reference_model, "c", tmp_path) / "psd.c", "^", "/* Reviewed. */\n")
    verification = ps.verify(tmp_path)
    assert verification.bit_exact
    assert verification.edited_files == ["psd.c"]


def test_unassigned_result_field_fails(reference_model, target, tmp_path):
    edit_source(ps.generate(reference_model, target, tmp_path) / "psd.c", "result->reason = 0u;", "")
    verification = ps.verify(tmp_path)
    assert verification.mismatches == verification.events


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("__builtin_trap();", "the firmware failed.*(hard fault|Illegal instruction|[Tt]rap)"),
        ("nonsense", "does not build.*nonsense"),
    ],
)
def test_crash_or_build_failure_raises_error(reference_model, target, statement, expected_message, tmp_path):
    edit_source(ps.generate(reference_model, target, tmp_path) / "psd.c", "result->reason = 0u;", statement)
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.verify(tmp_path)


def test_infinite_loop_times_out(reference_model, tmp_path, monkeypatch):
    monkeypatch.setattr(host_target, "compute_run_timeout", lambda *_: 1)
    edit_source(ps.generate(reference_model, "c", tmp_path) / "psd.c", "result->reason = 0u;", "for (;;) {}")
    with pytest.raises(ps.PulsesmithError, match="did not finish"):
        ps.verify(tmp_path)


def test_missing_tool_error_names_package(reference_model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ps.PulsesmithError, match=r"arm-none-eabi-gcc is not installed.*apt install"):
        ps.verify(ps.generate(reference_model, "cortex-m4", tmp_path / "out"))
