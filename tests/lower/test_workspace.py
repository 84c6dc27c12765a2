import gc

import pytest

from pyhalide.lower.workspace import workspace


@pytest.mark.parametrize("was_collecting", [True, False])
def test_the_collector_is_left_as_it_was_found(was_collecting):
    (gc.enable if was_collecting else gc.disable)()
    try:
        with pytest.raises(KeyError), workspace():
            with workspace():
                pass
            assert not gc.isenabled()
            raise KeyError
        assert gc.isenabled() == was_collecting
    finally:
        gc.enable()
