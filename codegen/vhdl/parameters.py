"""The parameter bank of a loadable core: the loader's table of fields, and the scalars that the stages read."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pulsesmith.codegen.vhdl.adder_graph import get_bit_width
from pulsesmith.codegen.vhdl.block import render_units
from pulsesmith.model import Decision, Model, Range
from pulsesmith.model.arithmetic import INT32
from pulsesmith.model.loadable.block import encode_block, read_parameters
from pulsesmith.model.loadable.layout import MODEL_HASH_OFFSET, Field, build_layout
from pulsesmith.model.stages.energy import Cut

# The VHDL names of the fields that the packages know under another name, with one name for each value.
_SCALAR_NAMES = {
    "smallest_charge": ["MIN_CHARGE"],
    "anchors": ["MIN_ANCHOR", "MAX_ANCHOR"],
    "energy": ["MIN_ENERGY", "MAX_ENERGY"],
    "cut_first": ["FIRST_KNOT"],
}
_HEADER_NAMES = ("MAGIC", "VERSION", "WORD_COUNT", "STRUCTURE_LOW", "STRUCTURE_HIGH")
LOADER_LUTS = 450
"""By Yosys: the loader, the upload registers, and the bank selectors outside the network."""


class UploadStatus(IntEnum):
    """The values of the register `upload_status`. Those after `PENDING` are refusals, which change no parameter."""

    APPLIED = 0
    RECEIVING = 1
    PENDING = 2
    """The block is accepted, and earlier records are still in the classifier. The upload registers ignore writes."""
    WRONG_STRUCTURE = 3
    WRONG_LENGTH = 4
    WRONG_CHECKSUM = 5
    OUT_OF_RANGE = 6


class Scalar(NamedTuple):
    """A loadable integer, with its value after configuration."""

    range: Range
    value: int

    @property
    def bits(self) -> int:
        """The width of its register, which has a sign bit only if the range has negative values."""
        return get_bit_width(self.range)


class _LoaderField(NamedTuple):
    """Consecutive words of a block that have one range."""

    name: str
    last_word: int
    word_range: Range = INT32
    column_count: int = 1
    values_per_word: int = 1

    @property
    def last_column(self) -> int:
        return self.column_count - 1


def list_scalars(model: Model) -> dict[str, Scalar]:
    """Return the loadable scalars of `model` by their VHDL names."""
    values = read_parameters(model)
    return {
        name: Scalar(field.range, int(value))
        for field in build_layout(model).fields
        for name, value in zip(_list_scalar_names(field), values[field.name].flat, strict=False)
    }


def build_bank_context(model: Model, is_loadable: bool) -> dict[str, object]:
    """Return the context that the macros of `vhdl/parameters/bank.j2` need for the core of `model`."""
    return {"is_loadable": is_loadable, "bank_scalars": list_scalars(model) if is_loadable else {}}


def expand_cut(model: Model, decision: Decision) -> Decision:
    """Return the `decision` of `model` with the cut of its block, which has all knots even if the model has no cut."""
    values = read_parameters(model)
    if "cut_knots" not in values:
        return decision
    cut = Cut(first=int(values["cut_first"]), knots=tuple(values["cut_knots"].tolist()))
    return decision.model_copy(update={"cut": cut})


def render_bank_units(model: Model, name: str) -> dict[str, str]:
    """Render the package `{name}_bank_pkg`, the entities that use it, and the loader for the blocks of `model`.

    Raises:
        PulsesmithError: `model` has no parameter block.
    """
    context = {"model": model, "name": name, "fields": list(_iter_loader_fields(model)), "statuses": UploadStatus}
    # The FIR's core switches all its stages at once, so it counts no records.
    stage_units = () if model.fir else ("bank_selector", "bank_memory")
    templates = [f"parameters/{unit}" for unit in ("bank_pkg", *stage_units, "loader")]
    return render_units(context, *templates)


def _list_scalar_names(field: Field) -> list[str]:
    return _SCALAR_NAMES.get(field.name, [] if field.shape or field.bits != 32 else [field.name.upper()])


def _iter_loader_fields(model: Model) -> Iterator[_LoaderField]:
    layout, words = build_layout(model), np.frombuffer(encode_block(model), "<i4").tolist()
    for index, name in enumerate(_HEADER_NAMES):
        yield _LoaderField(name, index, Range(words[index], words[index]))
    yield _LoaderField("HASH_LOW", MODEL_HASH_OFFSET)
    yield _LoaderField("HASH_HIGH", MODEL_HASH_OFFSET + 1)
    for field in layout.fields:
        name, last_word = field.name.upper(), field.offset + field.word_count - 1
        if scalar_names := _list_scalar_names(field):
            for index, scalar_name in enumerate(scalar_names):
                yield _LoaderField(scalar_name, field.offset + index, field.range)
        elif field.bits == 16:
            yield _LoaderField(name, last_word, column_count=2 * field.row_word_count, values_per_word=2)
        elif field.bits == 32:
            yield _LoaderField(name, last_word, field.range, field.shape[-1])
        else:
            # These are the terms of the energy calibration, which the core does not use.
            yield _LoaderField(name, last_word)
    yield _LoaderField("CRC", layout.word_count - 1)
