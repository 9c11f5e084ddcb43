"""The files that `generate` writes, replaces and preserves."""

import subprocess

import pytest

import pulsesmith as ps
from pulsesmith.targets import output_directory
from tests.support.models import add_front_end, make_fir_model, make_gates_model, make_spectrum_model


def read_files(path):
    return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_output_is_reproducible(reference_model, tmp_path):
    first_files, second_files = (
        read_files(ps.generate(reference_model, "cortex-m4", tmp_path / name)) for name in ("a", "b c")
    )
    assert first_files == second_files
    assert {"psd.h", "psd.c", "psd_example.c", "psd_selftest.c", "README.md"} < set(first_files)


def test_generated_files_are_replaced_and_user_files_preserved(tmp_path):
    (ps.generate(make_spectrum_model(seed=1), "c", tmp_path) / "main.c").write_text("user content")
    ps.generate(make_spectrum_model(seed=2), "cortex-m4", tmp_path)
    assert make_spectrum_model(seed=2).hash in (tmp_path / "psd.h").read_text()
    assert (tmp_path / "main.c").read_text() == "user content"


@pytest.mark.parametrize("is_generated", [False, True])
@pytest.mark.parametrize("file_name", ["README.md", "psd.c", "pulsesmith.json"])
def test_user_file_is_replaced_only_with_force(reference_model, file_name, is_generated, tmp_path):
    if is_generated:
        ps.generate(make_spectrum_model(), "c", tmp_path)
    (tmp_path / file_name).write_text("user content")
    previous_files = read_files(tmp_path)
    with pytest.raises(ps.PulsesmithError, match=f"{file_name}.*--force"):
        ps.generate(reference_model, "c", tmp_path)
    assert read_files(tmp_path) == previous_files
    ps.generate(reference_model, "c", tmp_path, force=True)
    assert (tmp_path / file_name).read_text() != "user content"


def test_failed_write_changes_no_file(reference_model, tmp_path, monkeypatch):
    previous_files, open_atomic = (
        read_files(ps.generate(make_spectrum_model(), "c", tmp_path)),
        output_directory.open_atomic,
    )

    def open_or_fail(path):
        if path.name == "psd.c":
            raise ps.PulsesmithError("the disk is full")
        return open_atomic(path)

    monkeypatch.setattr(output_directory, "open_atomic", open_or_fail)
    with pytest.raises(ps.PulsesmithError, match="full"):
        ps.generate(reference_model, "c", tmp_path)
    assert read_files(tmp_path) == previous_files


@pytest.mark.parametrize("name", ["", "1st", "a-b", "../psd", "stdint", "é", "x" * 33, "psd\n"])
def test_invalid_prefix_is_rejected(reference_model, name, tmp_path):
    with pytest.raises(ps.PulsesmithError, match="--name"):
        ps.generate(reference_model, "c", tmp_path, name=name)
    assert not read_files(tmp_path)


@pytest.mark.parametrize("name", ["pair", "harness", "int", "Main", "point"])
def test_prefix_does_not_collide_with_internal_identifiers(reference_model, name, target, tmp_path):
    assert ps.verify(ps.generate(reference_model, target, tmp_path, name=name), random=4)


def test_class_names_are_escaped(tmp_path):
    names = ('"); evil(); /* */ ??/', "\N{GREEK SMALL LETTER GAMMA}", "{{ 7 * 7 }} %s\\", "a b", "a-b", "<b>|`")
    ps.generate(make_spectrum_model(size=32, classes=names), "c", tmp_path)
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "psd.c", "psd_example.c"], cwd=tmp_path, check=True)
    output = subprocess.run(["./a.out"], cwd=tmp_path, input=b"", capture_output=True, check=True).stdout.decode()
    assert output.splitlines() == [f"0 x {name}" for name in names]
    assert r"\<b\>\|\`" in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_changing_target_removes_only_unedited_generated_files(reference_model, tmp_path):
    (ps.generate(reference_model, "c", tmp_path) / "psd_example.c").write_text("user content")
    ps.generate(make_fir_model(), "vhdl", tmp_path)
    assert [file.name for file in tmp_path.glob("*.[ch]")] == ["psd_example.c"]


def test_warning_flags_apply_to_firmware_but_not_harness(tmp_path):
    flags = ["-O0", "-Wconversion", "-Wmissing-prototypes", "-Werror", "-fvisibility=hidden"]
    source = ps.generate(add_front_end(make_gates_model()), "cortex-m4", tmp_path) / "psd.c"
    assert ps.compile(tmp_path, flags=flags).selftest() == 0
    source.write_text(source.read_text() + "short narrow(int wide);\nshort narrow(int wide) { return wide; }\n")
    with pytest.raises(ps.PulsesmithError, match=r"psd\.c.*conversion"):
        ps.compile(tmp_path, flags=flags)
