import pytest
import torch
from toy_models import toy_network

from idnascan.model.fast.acceleration import Accelerator
from idnascan.model.nets.network import Batch


@pytest.mark.parametrize(("layers", "window"), [(2, 21), (2, 1), (3, 3), (6, 41)])
@torch.inference_mode()
def test_a_tabled_cnn_gives_the_plain_one_for_each_task_in_turn(layers, window):
    network = toy_network(kind="cnn", kmers=(), layers=layers, window=window, tasks=3, members=2)
    fast = Accelerator(network, torch.device("cpu"), "fp32").prepare(network, 1)
    assert type(fast.members[1].convolution) is not type(network.members[1].convolution)
    codes, positions = torch.randint(4, (900,), dtype=torch.uint8), torch.arange(30, 870)
    for task in (2, 0, 2):
        batch = Batch(codes, positions, torch.empty(840, 0), torch.full_like(positions, task), positions % 3 == 0)
        torch.testing.assert_close(fast(batch), network(batch), atol=2e-4, rtol=0)
