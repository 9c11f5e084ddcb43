#!/bin/sh
# A firmware team's tests of the C that it ships. It writes into the current directory, and needs cc and pytest.
set -eu
example_directory=$(dirname "$0")

# The physicists provide a model and some pulses. These are simulated.
pulsesmith simulate ej309 -n 1000 -o pulses.npz
pulsesmith train pulses.npz --model gates -o model.json

# The firmware team commits the generated code and its tests.
pulsesmith generate model.json --target cortex-m4 -o firmware
cp "$example_directory/test_classifier.py" .

python -m pytest -v test_classifier.py
