import random

import pytest

from sidecar.store.shelf import DiskShelf


def checkpoint(shelf, meanwhile=lambda: None):
    packing = shelf.begin_pack()
    meanwhile()
    shelf.write_pack(packing)
    shelf.finish_pack(packing)
    shelf.discard_all_but(packing.after)
    return packing.after


def test_it_acts_as_a_dict_and_a_restart_sees_the_last_checkpoint(state):
    chance = random.Random(2)
    shelf, model = DiskShelf(state), {}

    def change():
        for _ in range(chance.randrange(12)):
            key = str(chance.randrange(30))
            if key in model and chance.random() < 0.7:
                del shelf[key], model[key]
            else:
                shelf[key] = model[key] = chance.randbytes(chance.randrange(1, 300))

    for _ in range(60):
        change()
        saved = dict(model)
        places = checkpoint(shelf, meanwhile=change)
        change()
        assert dict(shelf) == model
        restarted = DiskShelf(state)
        restarted.places = dict(places)
        assert dict(restarted) == saved


def test_one_lasting_key_does_not_hold_a_large_pack_on_disk(state):
    shelf = DiskShelf(state)
    shelf.update(small=b"kept", large=random.Random(3).randbytes(100_000))
    checkpoint(shelf)
    assert shelf.fresh_size == 0
    del shelf["large"]
    checkpoint(shelf)
    assert sum(path.stat().st_size for path in (state.path / "shelf").iterdir()) < 200
    assert shelf["small"] == b"kept"


def test_a_damaged_value_is_reported_and_never_returned(state, caplog):
    shelf = DiskShelf(state)
    shelf["key"] = b"value"
    checkpoint(shelf)
    (pack,) = (state.path / "shelf").iterdir()
    pack.write_bytes(pack.read_bytes()[:-1] + b"?")
    with pytest.raises(KeyError):
        shelf["key"]
    assert "damaged" in caplog.text
