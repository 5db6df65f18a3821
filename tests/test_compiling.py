"""numba's cache may save time, and never stops a run."""

import importlib.util

import pytest
from numba.core import caching

SOURCE = (
    "from dbtorch.core.compiling import compiled\n@compiled()\ndef double(x):\n    return 2 * x\n"
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    (path := tmp_path / "kernel.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def fresh():
        spec = importlib.util.spec_from_file_location("kernel", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.double

    return fresh


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_that_was_cut_short_is_made_again(load, tmp_path, suffix):
    load()(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:40])
    assert load()(4) == 8
    (again := load())(4)
    assert sum(again.stats.cache_hits.values()) == 1


def test_no_folder_to_write_to(load, monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert load()(4) == 8
