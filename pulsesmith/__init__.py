"""From digitizer recordings to a pulse classifier in firmware, with the same bits on every target."""

import lazy_loader

from pulsesmith.version import VERSION as __version__

# __init__.pyi lists the public names. Each is imported on first use, so that `--help` does not load NumPy and
# `classify` does not load torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["__version__"]
