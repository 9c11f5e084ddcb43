"""Progress displays on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulsesmith.training.context import Progress


@contextmanager
def show_training_progress() -> Iterator[Progress]:
    """Yield a callback that shows training progress on standard error: bars on a terminal, otherwise log lines."""
    if not sys.stderr.isatty():
        yield _log_progress
        return
    from rich import console, progress

    columns = (*progress.Progress.get_default_columns(), progress.TextColumn("{task.fields[state]}"))
    task_ids: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bars:

        def update_bar(task: str, epoch: int, epoch_count: int, state: str) -> None:
            if task not in task_ids:
                task_ids[task] = bars.add_task(task, total=epoch_count, state=state)
            bars.update(task_ids[task], completed=epoch, state=state)

        yield update_bar


@contextmanager
def show_spinner(message: str) -> Iterator[None]:
    """Show a spinner with `message` during the block, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(message):
        yield


def _log_progress(task: str, epoch: int, epoch_count: int, state: str) -> None:
    if epoch and (epoch == epoch_count or epoch % max(epoch_count // 4, 1) == 0):
        print(f"{task}: epoch {epoch} of {epoch_count}, {state}", file=sys.stderr)
