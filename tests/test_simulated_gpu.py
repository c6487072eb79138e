import pytest
import torch

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([there[1:], torch.ones(3)]),
        lambda there: torch.ones(3)[there.long()],
        lambda there: there.index_select(0, torch.arange(2)),
        lambda there: there.index_put((torch.arange(2),), torch.ones(2)),
        lambda there: (2 * there).numpy(),
        lambda there: there.uniform_(generator=torch.Generator()),
        lambda there: torch.rand(3, generator=torch.Generator(there.device)),
        lambda there: torch.nn.Linear(3, 1)(there),
    ],
)
def test_the_gpu_refuses_to_mix_devices(mistake):
    with pytest.raises((RuntimeError, TypeError)):
        mistake(torch.ones(3, device="cuda"))


def test_the_gpu_takes_what_cuda_takes():
    layer, there = torch.nn.Linear(2, 1).to("cuda"), torch.ones(3).cuda()
    layer(there[torch.arange(2)] * torch.tensor(2.0)).backward()
    assert layer.weight.grad.is_cuda and layer.weight.grad.cpu().numpy().tolist() == [[2, 2]]
