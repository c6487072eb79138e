from dataclasses import asdict

import pytest

from advgraph import InputError
from advgraph.patches.attacks.bank import SHIPPED, load_bank
from advgraph.patches.attacks.workshop import BANK


def test_the_shipped_bank_is_small_varied_and_all_different():
    patches = load_bank()
    assert len({p.image.tobytes() for p in patches}) == len(patches) >= 16
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 1e6
    assert {p.shape for p in load_bank("test")} == {"round", "square"}
    for split in ("train", "validation", "test"):
        assert {p.objective for p in load_bank(split)} == {"targeted", "hide"}


def test_the_shipped_bank_is_what_the_workshop_makes():
    planned = [
        asdict(batch.recipe) | asdict(design) | {"view": batch.view, "split": split}
        for batch in BANK
        for design, split in zip(batch.designs, batch.splits, strict=True)
        if split
    ]
    named = ("objective", "shape", "split")
    assert [p.settings | {key: getattr(p, key) for key in named} for p in load_bank()] == planned


def test_what_is_not_a_bank_is_refused(tmp_path):
    with pytest.raises(InputError, match="no bank"):
        load_bank(folder=tmp_path)
    (tmp_path / "index.json").write_text('{"format": 2, "patches": []}')
    with pytest.raises(InputError, match="format 1"):
        load_bank(folder=tmp_path)
    with pytest.raises(InputError, match="validation"):
        load_bank("val")
