"""The validated arguments of one `classify` call."""

from collections.abc import Sequence
from dataclasses import dataclass

from pulsesmith.data import Recording
from pulsesmith.data.run import Progress
from pulsesmith.data.run_files import SplitRun
from pulsesmith.inference.stream_events import CountsCallback
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Model
from pulsesmith.model.provenance import RunSignature


@dataclass(frozen=True)
class ClassificationRequest:
    """The inputs, output and execution settings of `classify`, which documents the fields of the same name."""

    model: Model
    signature: RunSignature | None
    """The reference of the run check, or None to skip the check."""
    sources: Sequence[SplitRun | Recording]
    output: PathLike | None
    force: bool
    progress: Progress | None
    counts_callback: CountsCallback
    process_count: int | None
    scheduler: object

    @property
    def runs(self) -> list[SplitRun]:
        """The sources that are files."""
        return [source for source in self.sources if isinstance(source, SplitRun)]
