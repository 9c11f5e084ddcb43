"""The targets: which files each one generates, and how they are built, run and measured."""

from pulsesmith.targets.host.firmware import Firmware, compile
from pulsesmith.targets.registry import TARGETS, generate
from pulsesmith.targets.target import Cost
from pulsesmith.targets.verification import Verification, VerificationInputs, verify

__all__ = ["TARGETS", "Cost", "Firmware", "Verification", "VerificationInputs", "compile", "generate", "verify"]
