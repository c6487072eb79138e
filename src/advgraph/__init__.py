"""Graphs under attack: poisoning graph neural networks, and detecting adversarial patches."""

import warnings

from advgraph.core.errors import InputError
from advgraph.core.record import record

__version__ = "0.1.0"
__all__ = ["InputError", "record"]

# Importing PyG raises this under recent torch, and a user can do nothing about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
