"""Counts the particles of a recorded run in the core. On the board, as root: python3 count.py RUN.npy"""

import sys

import numpy as np
from psd_driver import LABELS, Classifier

with Classifier() as core:
    failure_count, record_count = core.selftest()
    if failure_count:
        sys.exit(f"the self-test fails on {failure_count} of {record_count} records")
    results = core.classify(np.load(sys.argv[1]))

for label, name in enumerate(LABELS):
    print(f"{name}: {np.count_nonzero(results['label'] == label)}")
