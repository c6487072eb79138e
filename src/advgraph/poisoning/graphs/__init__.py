"""Graphs, their splits, and flips of their edges."""
