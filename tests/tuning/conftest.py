from tests.cli.conftest import command, script  # noqa: F401
from tests.fuzzing.conftest import at_startup, python  # noqa: F401
