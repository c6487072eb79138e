"""Graphs under attack: poisoning graph neural networks, and detecting adversarial patches."""

from advgraph.core.errors import InputError
from advgraph.core.record import record

__version__ = "0.1.0"
__all__ = ["InputError", "record"]
