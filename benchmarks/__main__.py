"""`python -m benchmarks [TOPIC ...]`: time each topic, and keep its table in `book/benchmarks/`."""

import importlib
import sys
from pathlib import Path

import torch

from advgraph.core.device import resolve_device
from advgraph.core.errors import choose
from advgraph.core.files import atomic_path
from benchmarks.harness import Row

TOPICS = ("attacks", "victims", "stealth", "sampling", "detectors", "scanning", "sweeps")
HEADER = "| Work | Interface | Input | Seconds | Peer | Its seconds | Ratio | MB, ours / peer |"


def line(row: Row) -> str:
    ratio = row.peer_seconds / row.seconds
    memory = " / ".join(
        f"{mb:,.0f}" if mb >= 0 else "–" for mb in (row.megabytes, row.peer_megabytes)
    )
    cells = [row.feature, row.interface, row.input, f"{row.seconds:.3g}", row.peer]
    cells += [f"{row.peer_seconds:.3g}", f"**{ratio:.{0 if ratio >= 10 else 2}f}×**", memory]
    return f"| {' | '.join(cells)} |"


def main(topics: list[str]) -> None:
    device = resolve_device()
    hardware = (
        torch.cuda.get_device_name()
        if device.type == "cuda"
        else f"{torch.get_num_threads()} CPU threads"
    )
    for topic in topics:
        choose("topic", topic, TOPICS)
        lines = [HEADER, "|---|---|---|--:|---|--:|--:|--:|"]
        print(f"\n{topic}, on {hardware}\n{HEADER}")
        for row in importlib.import_module(f"benchmarks.{topic}").measure():
            lines.append(line(row))
            print(lines[-1], flush=True)
        if len(lines) > 2:
            path = Path(__file__).parent.parent / "book/benchmarks" / f"{topic}_{device.type}.md"
            with atomic_path(path) as partial:
                footer = f"\n\nOn {hardware}, with torch {torch.__version__}.\n"
                partial.write_text("\n".join(lines) + footer, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:] or list(TOPICS))
