import numpy as np
import pytest

from dbtorch import DbtorchError, storage


def test_round_trip(tmp_path):
    state = {"a": [np.arange(3), {"b": np.float32(0.5)}], "huge": 2**100, "none": None}
    storage.save(tmp_path / "state", state)
    loaded = storage.load(tmp_path / "state")
    np.testing.assert_array_equal(loaded["a"].pop(0), [0, 1, 2])
    assert loaded == {"a": [{"b": 0.5}], "huge": 2**100, "none": None}


def test_a_failed_save_keeps_the_old_file(tmp_path):
    storage.save(tmp_path / "state", {"a": 1})
    with pytest.raises(DbtorchError, match="Can't save a set"):
        storage.save(tmp_path / "state", {"a": {2}})
    assert storage.load(tmp_path / "state") == {"a": 1}
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("length", [0, 10, 200])
def test_a_damaged_file_is_named(length):
    with pytest.raises(DbtorchError, match="mine is damaged"):
        storage.from_bytes(storage.to_bytes({"a": np.arange(99)})[:length], "mine")


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage.npz, "FORMAT", storage.FORMAT + 1)
        data = storage.to_bytes({})
    with pytest.raises(DbtorchError, match="Upgrade"):
        storage.from_bytes(data, "mine")
