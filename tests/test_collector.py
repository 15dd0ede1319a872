import gc
import weakref

import pytest

from mmdet_incfew.collector import collector_paused


class Loop:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize('was_on', [True, False])
def test_the_collector_is_left_as_it_was_and_loses_nothing(was_on):
    loop = Loop()
    alive = weakref.ref(loop)
    (gc.enable if was_on else gc.disable)()
    try:
        with pytest.raises(ImportError), collector_paused():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() == was_on
    finally:
        gc.enable()
    del loop
    gc.collect()
    assert alive() is None
