"""Graphs under attack: poisoning graph neural networks, and detecting adversarial patches."""

import warnings

from advgraph.core.errors import InputError
from advgraph.core.record import record

__version__ = "0.2.0"
__all__ = ["InputError", "record"]

# PyG and tqdm raise these on import, and neither concerns a user.
warnings.filterwarnings("ignore", r"`torch\.jit\.\w+` is (deprecated|not supported)")
warnings.filterwarnings("ignore", "IProgress not found")
