"""The MISRA C:2012 rules that cppcheck reports for the generated C. The generated README lists them."""

from typing import NamedTuple


class Deviation(NamedTuple):
    """A construct that breaks some rules, and the reason for using it."""

    rules: tuple[str, ...]
    description: str
    reason: str


DEVIATIONS = (
    Deviation(("2.2",), "Multiplication by a parameter that is 1", "`POLARITY` is a constant, so it costs nothing."),
    Deviation(("2.3", "2.4"), "Unused types", "They are C99 static assertions, or are used only by inline assembly."),
    Deviation(("2.5",), "Unused macros", "They are public constants, or are used in another preprocessor branch."),
    Deviation(("2.7",), "Unused parameters", "False positive: they are operands of inline assembly."),
    Deviation(("8.7",), "External functions called in one file", "They are the public interface."),
    Deviation(
        ("8.9",), "Tables at file scope with one user", "They are constant, and would bury that function's code."
    ),
    Deviation(
        ("10.1",),
        "Shifts and masks of signed values",
        "Fixed-point arithmetic needs arithmetic shifts. A static assertion checks the compiler's behaviour.",
    ),
    Deviation(("10.5",), "A comparison cast to a label", "A conditional expression takes more instructions."),
    Deviation(
        ("10.8",),
        "Casts of composite expressions",
        "They pack halfwords and split 64-bit values. Temporaries there cost flash or stack.",
    ),
    Deviation(
        ("11.3", "11.4"),
        "Pointer casts",
        "The kernels load several samples at once through `may_alias` types, and find word boundaries.",
    ),
    Deviation(("11.5",), "Conversion from `void *`", "A stream and the vector loads accept signed and unsigned words."),
    Deviation(("13.3",), "A post-increment in the packed peak search", "A separate increment costs 20 bytes of flash."),
    Deviation(
        ("15.5",),
        "Early returns",
        "They leave a loop or skip the remaining work. A single exit costs instructions or flash.",
    ),
    Deviation(("19.2",), "Unions", "They give 16-bit arrays word alignment, and access the ring buffer in pairs."),
    Deviation(
        ("20.7", "20.10"),
        "`#`, `##` and macro parameters without parentheses",
        "These macros build pragmas, assembly strings and function definitions.",
    ),
    Deviation(
        ("15.6", "20.1", "21.1"),
        "A loop header in a macro, late `#include` and reserved names",
        "Only the batch call for NEON and x86 has these.",
    ),
    Deviation(
        ("7.2", "8.2", "9.2", "9.3", "10.3"),
        "Constants, prototypes and initializers",
        "False positives: cppcheck misreads `INT32_MIN`, `INT64_MIN`, and vector and array typedefs.",
    ),
)
