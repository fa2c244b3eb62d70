"""The benchmark's networks in PyTorch, with the tensor names and the inputs that bitstorm uses."""

from collections import OrderedDict
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

from comparison import mnist


def lenet(data: Path) -> tuple[nn.Sequential, torch.Tensor]:
    layers: dict[str, nn.Module] = {
        "0": nn.Conv2d(3, 32, 5, padding=2),
        "relu0": nn.ReLU(inplace=True),
        "1": nn.MaxPool2d(2),
        "2": nn.Conv2d(32, 64, 5, padding=2),
        "relu2": nn.ReLU(inplace=True),
        "3": nn.MaxPool2d(2),
        "flatten": nn.Flatten(),
        "4": nn.Linear(3136, 1024),
        "relu4": nn.ReLU(inplace=True),
        "6": nn.Linear(1024, 10),
    }
    model = nn.Sequential(OrderedDict(layers))
    parameters = [model.get_parameter(f"{layer}.{name}") for layer in "0246" for name in ("bias", "weight")]
    sizes = [parameter.numel() for parameter in parameters]
    # Darknet's header has 16 or 20 bytes.
    stored = torch.from_numpy(np.fromfile(data / "lenet/lenet.weights", "<f4")[-sum(sizes) :])
    for parameter, values in zip(parameters, torch.split(stored, sizes), strict=True):
        parameter.data.copy_(values.view_as(parameter))
    digits = torch.from_numpy(mnist.digits(data / "mnist/t10k-images-idx3-ubyte.gz")[:37]) / 255
    return model, digits.view(-1, 1, 28, 28).repeat(1, 3, 1, 1)


class Block(nn.Module):
    """A residual block whose shortcut has no weights: it skips pixels and pads channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.padding = (outputs - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, outputs // inputs, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.padding:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.padding, self.padding))
        return y.add_(x).relu_()


def resnet20(data: Path) -> tuple[nn.Sequential, torch.Tensor]:
    def stage(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(Block(inputs, outputs), Block(outputs, outputs), Block(outputs, outputs))

    layers: dict[str, nn.Module] = {
        "conv1": nn.Conv2d(3, 16, 3, padding=1, bias=False),
        "bn1": nn.BatchNorm2d(16),
        "relu": nn.ReLU(inplace=True),
        "layer1": stage(16, 16),
        "layer2": stage(16, 32),
        "layer3": stage(32, 64),
        "pool": nn.AdaptiveAvgPool2d(1),
        "flatten": nn.Flatten(),
        "linear": nn.Linear(64, 10),
    }
    model = nn.Sequential(OrderedDict(layers))
    stored = onnx.load(data / "resnet20/resnet20.onnx").graph.initializer
    model.load_state_dict({tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in stored})
    images = torch.from_numpy(np.load(data / "cifar10/images.npy")[:32]) / 255
    images = (images - torch.tensor([0.4914, 0.4822, 0.4465])) / torch.tensor([0.2023, 0.1994, 0.2010])
    return model, images.permute(0, 3, 1, 2).contiguous()
