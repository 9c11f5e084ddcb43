"""Detection of CAEN's binary formats. Most have no signature, so the layout that best matches the records is used."""

from collections.abc import Iterator

from pulsesmith.data.readers import headerless
from pulsesmith.data.readers.base import Block, DataFile, Format, NoPulsesError
from pulsesmith.data.readers.caen import compass, wavedump
from pulsesmith.data.readers.chained import LayoutScore


def _detect_and_read(file: DataFile) -> Iterator[Block]:
    stated_layout = compass.find_stated_layout(file)
    if stated_layout and stated_layout.score_file(file).is_valid:
        return compass.read_blocks(file, stated_layout)
    candidates = [
        *((layout, wavedump.read_blocks) for layout in wavedump.list_layouts(file)),
        *((layout, compass.read_blocks) for layout in [*filter(None, [stated_layout]), *compass.HEADERLESS_LAYOUTS]),
    ]
    scores = [layout.score_file(file) for layout, _ in candidates]
    layout, read_blocks = candidates[scores.index(best_score := max(scores))]
    if best_score.is_valid or best_score.record_count > (3 if file.selection.allows_headerless else 1):
        return read_blocks(file, layout)
    if file.selection.allows_headerless:
        return headerless.read_blocks(file)
    # One plausible header suffices to locate the damage, except for layouts that accept nearly any bytes.
    if stated_layout:
        return compass.read_blocks(file, stated_layout)
    if best_score > LayoutScore() and read_blocks is wavedump.read_blocks:
        return read_blocks(file, layout)
    raise NoPulsesError(
        f"the binary file has an unknown format (it starts with {file.head[:8].hex(' ')}), or is "
        "corrupt at byte 0; if it contains only samples, without any headers, give --record-length or --stream"
    )


CAEN = Format("binary", lambda file: True, _detect_and_read)
