import pytest

from tests.engines.conftest import compiler, engine, fast_engine, scheduled_engine  # noqa: F401


@pytest.fixture
def cache_folder(compiler, monkeypatch, tmp_path):  # noqa: F811
    """A cold cache."""
    monkeypatch.setenv("PYHALIDE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
