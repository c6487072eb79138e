"""A monitor that cuts off a client who queries too fast."""

from collections.abc import Sequence

import numpy as np

from advgraph.core.errors import at_least


def queries_answered(times: Sequence[float], limit: int, window: float) -> int:
    """How many queries get through before more than `limit` fall within one `window`.

    Args:
        times: When each query arrives, in the unit of `window`.
        limit: The most queries allowed in any window.
        window: The window's length.
    """
    at_least(1, limit=limit)
    arrivals = np.sort(np.asarray(times, dtype=float))
    tripped = np.flatnonzero(arrivals[limit:] - arrivals[:-limit] < window)
    return int(tripped[0]) + limit if len(tripped) else len(arrivals)
