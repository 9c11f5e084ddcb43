"""The per-user cache of the outputs of slow tools, such as compilers and synthesizers.

Entries are written atomically and verified when they are read, so concurrent processes need no lock.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from platformdirs.unix import Unix

from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import open_atomic

_MAX_ENTRY_COUNT = 64
_DIGEST_BYTES = hashlib.sha256().digest_size


def load_or_build_artifact(key: object, build_artifact: Callable[[], bytes]) -> bytes:
    """Return the cached artifact for `key`, or else the result of `build_artifact`, which is then cached.

    `repr(key)` must contain everything that the artifact depends on: file contents, options and tool versions. A cache
    that cannot be written is ignored.
    """
    # The documented location is $XDG_CACHE_HOME/pulsesmith or ~/.cache/pulsesmith, also on macOS.
    entry_path = Unix("pulsesmith").user_cache_path / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.build"
    # An entry starts with the digest of its artifact, because loading a corrupt library would crash the process.
    with suppress(OSError):
        entry = entry_path.read_bytes()
        if entry[:_DIGEST_BYTES] == hashlib.sha256(artifact := entry[_DIGEST_BYTES:]).digest():
            # Eviction is by modification time, so this retains the entries that are in use.
            with suppress(OSError):
                entry_path.touch()
            return artifact

    artifact = build_artifact()
    with suppress(OSError, PulsesmithError):
        with open_atomic(entry_path) as entry_file:
            entry_file.write(hashlib.sha256(artifact).digest() + artifact)
        entry_paths = sorted(entry_path.parent.glob("*.build"), key=lambda path: path.stat().st_mtime)
        for stale_path in entry_paths[:-_MAX_ENTRY_COUNT]:
            stale_path.unlink()
    return artifact
