"""Multiplication by constants without multipliers: graphs of shifts and adders that share common subexpressions."""

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from math import isqrt
from statistics import median_low
from typing import NamedTuple

import numpy as np

from pulsesmith.model import Range

# The key of the constant term in a node's coefficients.
_CONSTANT_KEY = -1
# The limits on repeated searches for one graph: their number, and their total of signed digits.
_MAX_ATTEMPTS, _MAX_ATTEMPTED_DIGITS = 8, 2000


class Term(NamedTuple):
    """`sign * node * 2**shift`."""

    node: int
    shift: int = 0
    sign: int = 1


class Node(NamedTuple):
    """An input, a constant, or the sum of two terms of which the first is positive."""

    coefficients: dict[int, int]
    """The node's value as a linear combination, by input index."""
    value_range: Range
    depth: int = 0
    terms: tuple[Term, ...] = ()

    @property
    def is_constant(self) -> bool:
        """Whether the node is independent of the inputs."""
        return set(self.coefficients) <= {_CONSTANT_KEY}


def get_bit_width(value_range: Range) -> int:
    """Return the number of bits that hold `value_range`, with a sign bit only if it has negative values."""
    return max(value_range.signed_bits - (value_range.low >= 0), 1)


def count_signed_digits(value: int) -> int:
    """Return the minimum number of powers of two, each added or subtracted, that sum to `value`."""
    return (abs(value) ^ 3 * abs(value)).bit_count()


def get_signed_digits(value: int) -> list[tuple[int, int]]:
    """Return a minimal signed-digit representation of `value`, as pairs of a shift and a sign.

    Adding is cheaper than subtracting, so 3 is 2 + 1 and not 4 - 1.
    """
    digits = []
    while value:
        shift, sign = (value & -value).bit_length() - 1, 1 if value > 0 else -1
        if count_signed_digits(value - (sign << shift)) >= count_signed_digits(value):
            sign = -sign
        digits.append((shift, sign))
        value -= sign << shift
    return digits


def estimate_adder_luts(first: Range, first_shift: int, second: Range, second_shift: int, is_subtraction: bool) -> int:
    """Return the LUT count of an adder for the ranges `first` << `first_shift` and `second` << `second_shift`.

    A bit takes a LUT where the operands overlap, and where one is inverted (`is_subtraction`) or sign-extended.
    """
    operand_extents = (
        (get_bit_width(first) + first_shift, first.low < 0),
        (get_bit_width(second) + second_shift, second.low < 0),
    )
    if is_subtraction:
        return max(operand_extents)[0] - second_shift + 1
    min_msb, is_sign_extended = min(operand_extents)
    return max((max(operand_extents)[0] if is_sign_extended else min_msb) - max(first_shift, second_shift), 0)


class AdderGraph:
    """A graph of two-input adders. Its first nodes are the inputs."""

    def __init__(self, input_ranges: Sequence[Range]) -> None:
        self.input_ranges = list(input_ranges)
        self.nodes = [Node({index: 1}, value_range) for index, value_range in enumerate(input_ranges)]
        self.outputs: list[Term] = []

    def add_constant(self, value: int) -> Term:
        """Add a node that holds `value`, and return its term."""
        self.nodes.append(Node({_CONSTANT_KEY: value}, Range(value, value)))
        return Term(len(self.nodes) - 1)

    def add(self, first: Term, second: Term) -> Term:
        """Add an adder for `first` plus `second`, and return its term. A common shift or sign is factored out."""
        if first.sign < second.sign:
            first, second = second, first
        shift = min(first.shift, second.shift)
        terms = tuple(Term(term.node, term.shift - shift, term.sign * first.sign) for term in (first, second))
        coefficients: Counter[int] = Counter()
        for term in terms:
            coefficients.update(
                {
                    key: term.sign * coefficient << term.shift
                    for key, coefficient in self.nodes[term.node].coefficients.items()
                }
            )
        bounds = [
            [coefficient * bound for bound in (Range(1, 1) if key == _CONSTANT_KEY else self.input_ranges[key])]
            for key, coefficient in coefficients.items()
        ]
        value_range = Range(sum(map(min, bounds)), sum(map(max, bounds)))
        self.nodes.append(
            Node(coefficients, value_range, 1 + max(self.nodes[term.node].depth for term in terms), terms)
        )
        return Term(len(self.nodes) - 1, shift, first.sign)

    def get_term_range(self, term: Term) -> Range:
        """Return the range of `term`, ignoring its sign."""
        return Range(*(bound << term.shift for bound in self.nodes[term.node].value_range))

    def compute_load(self, terms: Iterable[Term]) -> int:
        """Return the Kraft sum of `terms`: they can be added within d levels if it is at most 2^d."""
        return sum(1 << self.nodes[term.node].depth for term in terms)

    def estimate_sum_luts(self, first: Term, second: Term) -> int:
        """Return the LUT count of the adder that `add` would create for `first` and `second`."""
        if first.sign < second.sign:
            first, second = second, first
        left, right = self.nodes[first.node], self.nodes[second.node]
        is_subtraction = first.sign != second.sign
        if not is_subtraction and (left.is_constant or right.is_constant):
            return get_bit_width((left if left.is_constant else right).value_range) // 2
        return estimate_adder_luts(left.value_range, first.shift, right.value_range, second.shift, is_subtraction)

    @property
    def depth(self) -> int:
        """The maximum number of adders on a path to an output."""
        return max((self.nodes[term.node].depth for term in self.outputs), default=0)

    @property
    def bits(self) -> int:
        """The width of a signed number that holds every node at each of its shifts."""
        terms = [*map(Term, range(len(self.nodes))), *(term for node in self.nodes for term in node.terms)]
        return Range.union(map(self.get_term_range, terms + self.outputs)).signed_bits

    @property
    def luts(self) -> int:
        """The estimated LUT count of the adders that reach an output."""
        live_nodes = {term.node for term in self.outputs}
        for index, node in reversed(list(enumerate(self.nodes))):
            if index in live_nodes:
                live_nodes.update(term.node for term in node.terms)
        return sum(self.estimate_sum_luts(*self.nodes[index].terms) for index in live_nodes if self.nodes[index].terms)


def build_matrix_graph(
    rows: Sequence[Sequence[int]], offsets: Sequence[int], input_ranges: Sequence[Range], depth: int
) -> AdderGraph:
    """Build a graph whose output i is `rows[i] . inputs + offsets[i]`, for inputs within `input_ranges`.

    The graph has at most `depth` levels, unless a row has too many terms for that.
    """
    digit_count = sum(count_signed_digits(weight) for row in rows for weight in row)
    # The greedy search is repeated with perturbed priorities, unless the graph is trivial or the search is slow.
    attempt_count = min(digit_count // len(rows) // 2, _MAX_ATTEMPTS, _MAX_ATTEMPTED_DIGITS // max(digit_count, 1))
    graphs = (_build_greedy_graph(rows, offsets, input_ranges, depth, seed) for seed in range(max(attempt_count, 1)))
    return min(graphs, key=lambda graph: (max(graph.depth, depth), graph.luts))


def _build_greedy_graph(
    rows: Sequence[Sequence[int]], offsets: Sequence[int], input_ranges: Sequence[Range], depth: int, seed: int
) -> AdderGraph:
    graph = AdderGraph(input_ranges)
    sums = [
        {Term(node, *digit) for node, weight in enumerate(row) if weight for digit in get_signed_digits(weight)}
        for row in rows
    ]
    # A sum without a positive term must be subtracted from a constant, even if that is zero.
    capacities = [
        2**depth - (bool(offset) or all(term.sign < 0 for term in terms))
        for offset, terms in zip(offsets, sums, strict=True)
    ]
    _eliminate_common_pairs(graph, sums, capacities, seed)
    for terms, offset in zip(sums, offsets, strict=True):
        if offset or all(term.sign < 0 for term in terms):
            terms.add(graph.add_constant(offset))
        graph.outputs.append(_build_adder_tree(graph, sorted(terms), 2**depth))
    return graph


def _get_pair_pattern(first: Term, second: Term) -> tuple[int, int, int, int]:
    """Return a key that is equal for all pairs of terms that one adder can compute."""
    if second < first:
        first, second = second, first
    return first.node, second.node, second.shift - first.shift, first.sign * second.sign


def _eliminate_common_pairs(graph: AdderGraph, sums: list[set[Term]], capacities: list[int], seed: int) -> None:
    """While a pair of terms recurs, replace the pair with the largest saving by one adder, within `capacities`.

    A `seed` other than 0 adds a pseudorandom error of a few LUTs to each saving.
    """
    occurrences: defaultdict[int, set[tuple[int, Term]]] = defaultdict(set)
    for row, terms in enumerate(sums):
        for term in terms:
            occurrences[term.node].add((row, term))
    loads = [graph.compute_load(terms) for terms in sums]

    def estimate_saving(pattern: tuple[int, int, int, int], count: int) -> int:
        # The new adder is counted once. A wide or signed result widens later adders, which reduces the saving.
        first, second, shift_difference, sign = pattern
        left, right = graph.nodes[first].value_range, graph.nodes[second].value_range
        saving_per_use = min(get_bit_width(left), get_bit_width(right)) - abs(shift_difference) - (sign < 0)
        adder_luts = min(get_bit_width(left), get_bit_width(right)) - sign * abs(shift_difference)
        error = zlib.crc32(repr((seed, pattern)).encode()) % 5 if seed else 0
        return count * saving_per_use - adder_luts + error

    def build_queue_entries(pairs: Iterable[tuple[Term, Term]]) -> list[tuple[int, tuple[int, int, int, int]]]:
        counts = Counter(_get_pair_pattern(*pair) for pair in pairs)
        return [(-estimate_saving(pattern, count), pattern) for pattern, count in counts.items() if count > 1]

    queue = sorted(build_queue_entries(pair for terms in sums for pair in combinations(terms, 2)))
    while queue:
        queued_priority, pattern = heapq.heappop(queue)
        node, second_node, shift_difference, sign = pattern
        depths = graph.nodes[node].depth, graph.nodes[second_node].depth
        load_increase = (2 << max(depths)) - (1 << depths[0]) - (1 << depths[1])
        matches: dict[tuple[int, Term], Term] = {}
        added_loads: Counter[int] = Counter()
        for row, first in sorted(occurrences[node]):
            second = Term(second_node, first.shift + shift_difference, first.sign * sign)
            # In 1 + 4 + 16, the middle term belongs to two matching pairs, but can be used in only one.
            is_overlapping = (
                node == second_node and (row, Term(node, first.shift - shift_difference, first.sign * sign)) in matches
            )
            if (
                second in sums[row]
                and not is_overlapping
                and loads[row] + added_loads[row] + load_increase <= capacities[row]
            ):
                matches[row, first] = second
                added_loads[row] += load_increase
        if len(matches) < 2:
            continue
        # Savings only decrease, so an entry whose saving is unchanged is still the maximum.
        if estimate_saving(pattern, len(matches)) < -queued_priority:
            heapq.heappush(queue, (-estimate_saving(pattern, len(matches)), pattern))
            continue
        (_, prototype), prototype_partner = next(iter(matches.items()))
        result, new_terms = graph.add(prototype, prototype_partner), []
        for (row, first), second in matches.items():
            term = Term(
                result.node, result.shift + first.shift - prototype.shift, result.sign * first.sign * prototype.sign
            )
            sums[row] -= {first, second}
            occurrences[node].remove((row, first))
            occurrences[second_node].remove((row, second))
            occurrences[term.node].add((row, term))
            loads[row] += load_increase
            new_terms.append((row, term))
        pairs: list[tuple[Term, Term]] = []
        for row, term in new_terms:
            pairs += [(term, other_term) for other_term in sums[row]]
            sums[row].add(term)
        for entry in build_queue_entries(pairs):
            heapq.heappush(queue, entry)


def _build_adder_tree(graph: AdderGraph, terms: list[Term], capacity: int) -> Term:
    """Sum `terms`, smallest first so that few adders are wide, while their Kraft sum stays within `capacity`."""

    def get_msb_position(term: Term) -> int:
        return get_bit_width(graph.nodes[term.node].value_range) + term.shift

    def estimate_cost(first: Term, second: Term) -> int:
        # A difference is signed, and later adders must extend that sign.
        return graph.estimate_sum_luts(first, second) - min(first.shift, second.shift) + 4 * (first.sign != second.sign)

    while len(terms) > 1:
        terms.sort(key=get_msb_position)
        loads, total_load = [graph.compute_load([term]) for term in terms], graph.compute_load(terms)
        slack = (capacity if total_load <= capacity else 1 << (total_load - 1).bit_length()) - total_load
        for index, first in enumerate(terms):
            partners = [
                partner_index
                for partner_index in range(index + 1, len(terms))
                if abs(loads[partner_index] - loads[index]) <= slack
            ]
            if partners:
                second = terms.pop(
                    min(partners[:16], key=lambda partner_index: estimate_cost(first, terms[partner_index]))
                )
                terms[index] = graph.add(first, second)
                break
    return terms[0]


def build_mcm_graph(factors: Sequence[int], value_range: Range, depth: int) -> AdderGraph:
    """Build a multiple-constant multiplication (MCM) graph of at most `depth` levels, for one input.

    Output i is `factors[i]` times the input, whose `value_range` must not be negative. The sign of a factor stays in
    the output's term. Any two fundamentals (odd multiples) can form a new one, so most factors take one adder.
    """
    graph, fundamentals = AdderGraph([value_range]), {1: Term(0)}
    odd_factors = {factor: abs(factor) >> get_signed_digits(factor)[0][0] for factor in factors if factor}
    bits = max(odd_factors.values(), default=1).bit_length() + 1
    # For each odd number, the cost and the terms of the cheapest adder that computes it.
    candidates: dict[int, tuple[int, Term, Term]] = {}

    def add_candidates(new_fundamental: int) -> None:
        for old_fundamental in fundamentals:
            level = 1 + max(
                graph.nodes[fundamentals[fundamental].node].depth for fundamental in (new_fundamental, old_fundamental)
            )
            if level > depth:
                continue
            for high, low in ((new_fundamental, old_fundamental), (old_fundamental, new_fundamental)):
                for shift in range(1, bits - high.bit_length() + 1):
                    for total in ((high << shift) + low, (high << shift) - low):
                        magnitude, msb_position = abs(total), get_bit_width(value_range) + low.bit_length()
                        if total < 0:
                            luts = msb_position - shift
                        else:
                            luts = (
                                max(msb_position - shift, 0)
                                if magnitude > high << shift
                                else get_bit_width(value_range) + magnitude.bit_length()
                            )
                        if magnitude not in candidates or luts + level < candidates[magnitude][0]:
                            signs = (1, 1) if total > high << shift else (1, -1) if total > 0 else (-1, 1)
                            terms = (
                                Term(fundamentals[high].node, shift, signs[0]),
                                Term(fundamentals[low].node, 0, signs[1]),
                            )
                            candidates[magnitude] = (luts + level, *terms)

    def add_fundamental(number: int, first: Term, second: Term) -> None:
        fundamentals[number] = graph.add(first, second)
        add_candidates(number)

    def build_balanced_tree(digits: list[tuple[int, int]]) -> Term:
        """Return the sum of `digits`, in the minimum number of levels."""
        total, shift = sum(sign << position for position, sign in digits), digits[0][0]
        number = abs(total) >> shift
        if number not in fundamentals or 2 ** graph.nodes[fundamentals[number].node].depth >= 2 * len(digits):
            halves = digits[: len(digits) // 2], digits[len(digits) // 2 :]
            signed_terms = [
                (term.node, term.shift - shift, term.sign * (1 if total > 0 else -1))
                for term in map(build_balanced_tree, halves)
            ]
            add_fundamental(number, Term(*signed_terms[0]), Term(*signed_terms[1]))
        return Term(fundamentals[number].node, shift, 1 if total > 0 else -1)

    # Small multiples let most others use a narrow adder. Unused ones take no logic.
    small_multiples = range(3, isqrt(median_low(odd_factors.values() or [1])) // 2, 2)
    add_candidates(1)
    while targets := sorted({*odd_factors.values(), *small_multiples} - set(fundamentals)):
        if reachable_targets := [number for number in targets if number in candidates]:
            number = min(reachable_targets, key=lambda target: candidates[target][0])
            add_fundamental(number, *candidates[number][1:])
            continue
        extendable_fundamentals = [
            number for number, term in fundamentals.items() if graph.nodes[term.node].depth < depth
        ]
        intermediates = [
            (-count, candidates[number][0], number)
            for number, count in _count_intermediate_uses(targets, extendable_fundamentals, bits).items()
            if number in candidates
            and number not in fundamentals
            and all(graph.nodes[term.node].depth < depth - 1 for term in candidates[number][1:])
        ]
        if intermediates:
            add_fundamental(min(intermediates)[2], *candidates[min(intermediates)[2]][1:])
        else:
            build_balanced_tree(get_signed_digits(targets[0]))
    graph.outputs = [
        Term(fundamentals[odd_factors[factor]].node, get_signed_digits(factor)[0][0], 1 if factor > 0 else -1)
        if factor
        else graph.add_constant(0)
        for factor in factors
    ]
    return graph


def _count_intermediate_uses(targets: list[int], fundamentals: list[int], bits: int) -> dict[int, int]:
    """For each odd number, count the `targets` that one adder can compute from it and one of `fundamentals`."""
    shifted_fundamentals = (np.array(fundamentals)[:, None] << np.arange(bits)).ravel()
    shifted_fundamentals = shifted_fundamentals[shifted_fundamentals < 2**bits]
    intermediates = np.abs(np.array(targets)[:, None] + np.concatenate([shifted_fundamentals, -shifted_fundamentals]))
    intermediates = np.sort(intermediates // np.maximum(intermediates & -intermediates, 1), axis=1)
    numbers, counts = np.unique(intermediates[np.diff(intermediates, axis=1, prepend=0) > 0], return_counts=True)
    return dict(zip(numbers.tolist(), counts.tolist(), strict=True))
