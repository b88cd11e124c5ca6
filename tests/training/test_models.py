import copy

import pytest
import torch
from torch import nn

from macso_lib.training.models import _MODELS, build_model


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("laptop", 73_370),
        ("resnet20", 272_474),
        ("resnet32", 466_906),
        ("resnet56", 855_770),
        ("resnet110", 1_730_714),
        ("resnet50-tiny", 23_520_842),
    ],
)
def test_parameter_counts(name, parameters):
    with torch.device("meta"):
        assert sum(p.numel() for p in build_model(name, 3, 10).parameters()) == parameters


@pytest.mark.parametrize(
    ("name", "maps"),
    [("laptop", (32, 8, 8)), ("resnet20", (32, 16, 16)), ("resnet50-tiny", (2048, 8, 8))],
)
def test_width_and_strides_on_the_meta_device(name, maps):
    with torch.device("meta"):
        model = build_model(name, 1, 7, width=8).to(memory_format=torch.channels_last)
        images = torch.empty(2, 1, 64, 64)
    assert model.features[:-2](images).shape[1:] == maps
    assert model(images).shape == (2, 7)


@pytest.mark.parametrize("name", ["laptop", "resnet20"])
def test_channels_last_gives_the_same_logits_and_every_weight_a_gradient(name):
    torch.manual_seed(0)
    model, images = build_model(name, 3, 4, width=4), torch.randn(3, 3, 17, 12)
    expected = model.head(model.features(images))
    model.to(memory_format=torch.channels_last)
    logits = model(images.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
    logits.square().sum().backward()
    assert all(p.grad.abs().sum() > 0 for p in model.parameters())
    assert all(m.bias is None for m in model.modules() if isinstance(m, nn.Conv2d))


@pytest.mark.parametrize("width", [1, 2, 4, 7, 12, 16])
def test_narrow_networks_get_the_right_gradients_in_channels_last(width):
    """Once a crash. Torch has other kernels for float64, so they serve as the reference."""
    torch.manual_seed(0)
    model, images = build_model("laptop", 3, 4, width=width), torch.randn(10, 3, 30, 30)
    reference = copy.deepcopy(model).double()
    reference(images.double()).square().mean().backward()
    model.to(memory_format=torch.channels_last)
    model(images.contiguous(memory_format=torch.channels_last)).square().mean().backward()
    for found, expected in zip(model.parameters(), reference.parameters(), strict=True):
        assert (found.grad - expected.grad).norm() < 0.02 * expected.grad.norm() + 1e-6


def test_the_frozen_network_asks_before_it_downloads(mirror):
    mirror.publish("resnet50-frozen")
    with pytest.raises(FileNotFoundError, match=r"--download.*checkpoints.resnet50-\w+\.pth"):
        build_model("resnet50-frozen", 3, 2)
    assert mirror.requests == []


@pytest.mark.slow
def test_only_the_head_of_the_frozen_network_learns(mirror):
    mirror.publish("resnet50-frozen")
    model = copy.deepcopy(build_model("resnet50-frozen", 1, 2, download=True)).train()
    assert (model.features[0].weight == 0.001).all()  # the served weights
    before = copy.deepcopy(model.state_dict())
    grey = torch.rand(2, 1, 32, 32)
    assert torch.equal(model.features(grey), model.features(grey.repeat(1, 3, 1, 1)))
    model(grey).sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=0.1).step()
    changed = [key for key, value in model.state_dict().items() if not value.equal(before[key])]
    assert changed == ["head.weight", "head.bias"]


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match=f"{', '.join(_MODELS)}. Did you mean 'resnet56'"):
        build_model("ResNet-56", 3, 10)
    with pytest.raises(ValueError, match="width must be at least 1; got 0"):
        build_model("laptop", 3, 10, width=0)
    with pytest.raises(ValueError, match="1 or 3 channels; got 2"):
        build_model("resnet50-frozen", 2, 10)
