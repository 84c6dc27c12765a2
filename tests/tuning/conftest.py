import pytest

from pyhalide.tuning import machine
from tests.cli.conftest import command, script  # noqa: F401
from tests.fuzzing.conftest import at_startup, python  # noqa: F401


@pytest.fixture(autouse=True)
def own_machine(tmp_path_factory, monkeypatch):
    """No test waits for another's timing, or for that of a real `tune`."""
    monkeypatch.setattr(machine, "FOLDER", tmp_path_factory.mktemp("locks"))
    return machine.FOLDER
