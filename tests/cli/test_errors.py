"""Every command reports invalid input in one line that names the file, option or value, and changes no file."""

import re
import signal

import pytest

from tests.support.processes import snapshot_directory

TRAIN_COMMAND = "train --sample-rate 250MHz --adc-bits 12 -o new.json"
SINGLE_CLASS_PATTERN = r"\b(single|one|1) class"
# Each case has patterns that must all occur in the message, in any order.
INVALID_RECORDINGS = {
    "zero_bytes.csv": ["empty"],
    "ragged.csv": [r"line 4\b"],
    "nan.csv": ["NaN"],
    "overflow.csv": ["5,?000", "4,?095"],
    "absent.csv": ["no such|not exist"],
}
INVALID_MODELS = {
    "prefix.json": ["cut off|truncated"],
    "future.json": ["version", r"\b99\b"],
    "notes.txt": ["not a pulsesmith model"],
}


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize(
    ("command", "expected_patterns"),
    [
        *(
            (command.format(file_name), [re.escape(file_name), *patterns])
            for file_name, patterns in INVALID_RECORDINGS.items()
            for command in (TRAIN_COMMAND + " a=slow.npy b={}", "classify m.json -o new.csv {}", "verify out --json {}")
        ),
        *(
            (command.format(file_name), [re.escape(file_name), *patterns])
            for file_name, patterns in INVALID_MODELS.items()
            for command in ("classify {} fast.npy -o new.csv", "generate {} --target c -o new")
        ),
        (f"{TRAIN_COMMAND} single.csv", [SINGLE_CLASS_PATTERN, r"\bx\b"]),
        (f"{TRAIN_COMMAND} a=fast.npy a=slow.npy", [SINGLE_CLASS_PATTERN]),
        (f"{TRAIN_COMMAND} fast.npy slow.npy", ["fast.npy", "no labels"]),
        (f"{TRAIN_COMMAND} a=fast.npy b=short.npy", ["length", "256", "200"]),
        (f"{TRAIN_COMMAND} a=fast.npy b=slow.npy --window 5", ["--window", "START:STOP", "'5'"]),
        ("train a=fast.npy b=slow.npy -o new.json", ["--sample-rate"]),
        ("train a=fast.npy b=slow.npy --sample-rate 1GHz -o notes.txt", ["notes.txt", "--force"]),
        ("classify m.json short.npy -o new.csv", ["short.npy", "200", "256"]),
        ("classify m.json low_rate.npz -o new.csv", ["low_rate.npz", "100 MS/s", "250 MS/s"]),
        ("classify m.json fast.npy -o notes.txt", ["notes.txt", "--force"]),
        ("classify m.json fast.npy -o events.npy", ["events.npy", "cannot be written as .npy"]),
        ("classify m.json fast.npy -o annotated.csv", ["annotated.csv", "--force"]),
        ("classify m.json fast.npy -o notes.txt/new.csv", ["cannot write notes.txt/new.csv"]),
        ("verify out short.npy", ["short.npy", "200", "256"]),
        ("verify . --json", [r"^error: \.", "generate"]),
        ("generate m.json --target z80 -o new", ["target", "'z80'", "c, cortex-m3, cortex-m4"]),
        ("generate m.json --target c -o notes.txt", ["notes.txt", "directory|folder"]),
        ("simulate ge -n 5 -o new.npz", ["'ge'", "clyc"]),
        ("simulate clyc -n 4 -o low_rate.npz", ["low_rate.npz", "--force"]),
        ("demo -o notes.txt", ["notes.txt"]),
    ],
)
def test_invalid_input_gives_one_line_error_and_changes_no_file(cli, command, expected_patterns):
    snapshot = snapshot_directory()
    result = cli(command)
    assert (result.status, result.out) == (1, "")
    assert re.fullmatch("error: .*\n", result.err), result.err
    for pattern in expected_patterns:
        assert re.search(pattern, result.err), result.err
    assert snapshot_directory() == snapshot


def test_a_command_restores_the_sigterm_handler(cli):
    expected_handler = signal.getsignal(signal.SIGTERM)
    assert cli("inspect absent.npz")[0] == 1
    assert signal.getsignal(signal.SIGTERM) is expected_handler
