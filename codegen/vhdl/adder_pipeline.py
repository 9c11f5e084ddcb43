"""An adder graph divided into pipeline stages, as the table that `vhdl/common/adder_graph.j2` lays out."""

from typing import NamedTuple

from pulsesmith.codegen.vhdl.adder_graph import AdderGraph, Term, get_bit_width
from pulsesmith.model import Range
from pulsesmith.model.arithmetic import INT32

NONE = -1
"""The node index of an absent term."""


def get_levels_per_clock(bits: int) -> int:
    """Return how many adders of width `bits` can be chained in one clock at 125 MHz."""
    return 2 if bits <= 32 else 1


class NumberType(NamedTuple):
    """A VHDL type: a ranged integer up to 32 bits, because it simulates much faster, and otherwise a vector."""

    bits: int

    @property
    def is_wide(self) -> bool:
        """Whether the type is a vector."""
        return self.bits > 32

    def format_subtype(self, value_range: Range) -> str:
        """Return the VHDL subtype indication that holds `value_range`."""
        return (
            f"signed({self.bits - 1} downto 0)"
            if self.is_wide
            else "integer range {} to {}".format(*map(self.format_literal, value_range))
        )

    def format_literal(self, value: int) -> str:
        """Return `value` as a VHDL literal of this type."""
        if self.is_wide:
            return f'{self.bits}x"{value % 2**self.bits:X}"'
        return "integer'low" if value == INT32.low else str(value)

    def format_bounds(self, value_range: Range) -> str:
        """Return `value_range` as a VHDL `bounds_t`. An integer gets at least one bit, as synthesis requires."""
        if self.is_wide:
            return f"({get_bit_width(value_range)}, {str(value_range.low < 0).lower()})"
        low, high = min(value_range.low, 0), max(value_range.high, 1)
        return f"({low}, {high})" if high - low < INT32.high else "UNBOUNDED"


class Row(NamedTuple):
    """An input, a sum of two terms, or a sum of a term and an offset. A single term is only delayed by a stage."""

    stage: int
    value_range: Range
    first: Term = Term(NONE)
    second: Term = Term(NONE)
    offset: int = 0
    is_registered: bool = False
    """Whether the next stage reads it."""


class Pipeline(NamedTuple):
    """Rows that read their stage or the previous one. The inputs are the first rows, and have stage -1."""

    rows: list[Row]
    stage_count: int
    outputs: list[Term]


def build_pipeline(
    graph: AdderGraph, levels_per_clock: int, stage_count: int, *, has_output_register: bool = False
) -> Pipeline:
    """Divide `graph` into `stage_count` stages, with a register after every `levels_per_clock` adders.

    The outputs are read in the last stage or, if `has_output_register`, after it.
    """
    rows = [Row(-1, value_range) for value_range in graph.input_ranges]
    row_indices = {(-1, node): node for node in range(len(rows))}

    def is_offset(term: Term) -> bool:
        return term.node >= len(graph.input_ranges) and not graph.nodes[term.node].terms

    def resolve_term(term: Term, reader_stage: int) -> Term:
        """Return `term` with the index of the row that `reader_stage` reads, adding rows as needed."""
        node = graph.nodes[term.node]
        source_stage = (node.depth - 1) // levels_per_clock
        stage = max(reader_stage - 1, 0 if is_offset(term) else source_stage)
        if (stage, term.node) not in row_indices:
            operands = node.terms if stage == source_stage else [Term(term.node)]
            offset = sum(operand.sign * graph.get_term_range(operand).low for operand in operands if is_offset(operand))
            terms = [
                Term(NONE),
                Term(NONE),
                *(resolve_term(operand, stage) for operand in operands if not is_offset(operand)),
            ]
            row_indices[stage, term.node] = len(rows)
            rows.append(Row(stage, node.value_range, terms[-2], terms[-1], offset))
        row_index = row_indices[stage, term.node]
        if 0 <= stage < reader_stage:
            rows[row_index] = rows[row_index]._replace(is_registered=True)
        return term._replace(node=row_index)

    return Pipeline(
        rows, stage_count, [resolve_term(term, stage_count - 1 + has_output_register) for term in graph.outputs]
    )
