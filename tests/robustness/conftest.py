import pytest

from pyhalide.engines import variants
from tests.engines.conftest import compiler, engine, fast_engine, scheduled_engine  # noqa: F401


@pytest.fixture(autouse=True)
def _no_earned_variants(monkeypatch):
    """On a busy machine, any run could take long enough to earn one more compile."""
    monkeypatch.setattr(variants, "_LONG_RUN", float("inf"))


@pytest.fixture
def cache_folder(compiler, monkeypatch, tmp_path):  # noqa: F811
    """A cold cache."""
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
