"""Directories that tests and benchmarks read."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
SUPPORT = ROOT / "tests" / "support"
DATA = Path(os.environ.get("PULSESMITH_DATA", ROOT.parent / "shared" / "data")).resolve()
