"""Kernels, which implement the C primitives for one family of cores, and the primitives that a model needs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kernel:
    """A template of primitives, and the capabilities from which the stages select their algorithms."""

    template: str
    condition: str
    """The preprocessor condition under which the template replaces the portable primitives."""
    description: str
    """What the kernel uses, for the generated README."""
    has_few_registers: bool = False
    """Whether the core has only eight general registers, so that the FFT needs shorter loop bodies."""
    has_packed_instructions: bool = False
    """Whether the core has Arm's SIMD32 instructions, which process two 16-bit values in one register."""
    is_scalar: bool = False
    """Whether the template extends `c/kernels/scalar32.c.j2`, for which the searches branch instead of computing."""
    vector_macro: str | None = None
    """The predefined macro that enables the kernel's 128-bit vector primitives, if it has any."""
    has_vector_dot_product: bool = False
    """Whether one instruction multiplies two vectors and adds the products to a scalar."""
    has_vector_gather: bool = False
    """Whether one instruction loads a vector from a vector of indices."""
    has_complex_vectors: bool = False
    """Whether vector instructions multiply complex values with interleaved real and imaginary parts."""
    has_planar_fft: bool = False
    """Whether the kernel has the steps of `c/stages/spectrum_planar.c.j2`."""

    @property
    def has_scalar_layers(self) -> bool:
        """Whether no core of this kernel has packed instructions, so that the layers' tables suit scalar products."""
        return self.is_scalar and not self.has_packed_instructions

    @property
    def has_vectors(self) -> bool:
        """Whether the kernel has 128-bit vector primitives."""
        return self.vector_macro is not None


PORTABLE_KERNEL = Kernel(template="c/kernels/portable.c.j2", condition="", description="portable C")


@dataclass(frozen=True)
class Primitives:
    """The optional primitives that a model's stages call. A kernel omits the others."""

    needs_complex_arithmetic: bool = False
    needs_planar_fft: bool = False
    """Whether the vector kernel supplies the steps of the planar FFT in place of its complex arithmetic."""
    needs_fractions: bool = False
    """`compute_reciprocal`, `apply_gain`, `saturate_16` and `count_leading_zeros`."""
    needs_logarithm: bool = False
    """`compute_log_charge` and `count_leading_zeros`."""
    needs_even_rounding: bool = False
    needs_saturating_subtraction: bool = False
    needs_aligned_sum: bool = False
    needs_packed_comparison: bool = False
    needs_group_products: bool = False
    needs_sparse_products: bool = False
    offset_pair_count: int = 0
    """The number of weight pairs in a `pair_row_t`, if the first layer has such rows."""
    partial_sum_length: int = 0
    """The number of 16-bit inputs of a 64-bit sum whose products fit four 32-bit lanes; 0 if eight do not."""
    packed_sum_widths: tuple[int, ...] = ()
    """The accumulator widths, in bits, of dot products with 16-bit inputs."""
    wide_sum_widths: tuple[int, ...] = ()
    """The accumulator widths, in bits, of dot products with 32-bit inputs."""
