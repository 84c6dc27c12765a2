import pytest

from pyhalide.engines import variants


@pytest.fixture(autouse=True)
def _no_earned_variants(monkeypatch):
    """On a busy machine, any run could take long enough to earn one more compile."""
    monkeypatch.setattr(variants, "_LONG_RUN", float("inf"))


@pytest.fixture
def cache_folder(compiler, monkeypatch, tmp_path):
    """A cold cache."""
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
