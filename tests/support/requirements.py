"""Skipping a test whose tool or data is missing. With `CI=true` the test fails instead."""

import os
import shutil

import pytest


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require_tools(*tools):
    for tool in tools:
        if not shutil.which(tool):
            skip_or_fail(f"{tool} is not installed: `make tools` installs it")
