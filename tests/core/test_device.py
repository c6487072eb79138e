import pytest
import torch

from advgraph.core.device import one_thread


def test_one_thread_puts_the_threads_back_even_after_an_error():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with pytest.raises(ZeroDivisionError), one_thread():
        assert 1 / (torch.get_num_threads() - 1)
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 2
