"""The target `micropython`."""

from dataclasses import dataclass

from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.codegen.micropython import package
from pulsesmith.targets.c_build import CTarget
from pulsesmith.targets.mcu.cortex_m import ARMV6M_KERNEL, ARMV7EM_KERNEL, ARMV7M_KERNEL
from pulsesmith.targets.mcu.micropython.runner import MicropythonRunner
from pulsesmith.targets.mcu.riscv import RV32_KERNEL
from pulsesmith.targets.target import Files, GenerateRequest


@dataclass(frozen=True, kw_only=True)
class _KernelSet(Kernel):
    """The kernels of several cores in one file, since one directory serves every board."""

    kernels: tuple[Kernel, ...]


def _render_files(request: GenerateRequest) -> Files:
    return package.render_package_files(request.model, request.name, request.target)


# The preprocessor selects the first kernel whose condition holds, and a Cortex-M4 also meets that of the Cortex-M3.
_CORE_KERNELS = (ARMV7EM_KERNEL, ARMV7M_KERNEL, ARMV6M_KERNEL, RV32_KERNEL)

MICROPYTHON_TARGETS = (
    CTarget(
        name="micropython",
        description="MicroPython",
        run_environment="under MicroPython",
        render_files=_render_files,
        build=MicropythonRunner,
        has_stable_interface=False,
        max_random_samples=2**19,
        compile_command=("cc", "-O2"),
        kernel=_KernelSet(
            template="micropython/kernels.c.j2",
            has_few_registers=True,
            has_packed_instructions=True,
            is_scalar=True,
            condition=" || ".join(f"({kernel.condition})" for kernel in _CORE_KERNELS),
            description="the core's own kernel",
            kernels=_CORE_KERNELS,
        ),
    ),
)
