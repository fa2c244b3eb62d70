"""Trains a LeNet on MNIST: the demo's small one, or the one of the fault-injection papers.

    python models/train_lenet.py demo MNIST_FOLDER --out models
    python models/train_lenet.py papers MNIST_FOLDER --out lenet

MNIST_FOLDER holds MNIST's four IDX files, plain or gzipped. Needs torch, numpy and onnx.
"""

import argparse
import gzip
import struct
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

DEMO_DIGITS = 300
BATCH = 64

PAPERS_CFG = """\
[net]
width=28
height=28
channels=3

[convolutional]
filters=32
size=5
stride=1
pad=1
activation=relu

[maxpool]
size=2
stride=2

[convolutional]
filters=64
size=5
stride=1
pad=1
activation=relu

[maxpool]
size=2
stride=2

[connected]
output=1024
activation=relu

[dropout]
probability=0.5

[connected]
output=10
activation=linear

[softmax]
"""


class LeNet5(nn.Module):
    """LeNet-5 with ReLU and max-pooling: 61,706 parameters."""

    channels = 1

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 5, padding=2)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.fc1 = nn.Linear(400, 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.conv1(x).relu(), 2)
        x = functional.max_pool2d(self.conv2(x).relu(), 2)
        scores: torch.Tensor = self.fc3(self.fc2(self.fc1(x.flatten(1)).relu()).relu())
        return scores


class PapersLeNet(nn.Module):
    """The network of PAPERS_CFG: 3.3 million parameters, on grey digits repeated into three channels."""

    channels = 3

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 32, 5, padding=2)
        self.conv2 = nn.Conv2d(32, 64, 5, padding=2)
        self.fc1 = nn.Linear(3136, 1024)
        self.fc2 = nn.Linear(1024, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.conv1(x).relu(), 2)
        x = functional.max_pool2d(self.conv2(x).relu(), 2)
        scores: torch.Tensor = self.fc2(functional.dropout(self.fc1(x.flatten(1)).relu(), 0.5, self.training))
        return scores


def read_idx(folder: Path, name: str) -> NDArray[np.uint8]:
    plain = folder / name
    data = plain.read_bytes() if plain.exists() else gzip.decompress((folder / f"{name}.gz").read_bytes())
    rank = data[3]
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(struct.unpack_from(f">{rank}I", data, 4))


def write_idx(path: Path, array: NDArray[np.uint8]) -> None:
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.tobytes(), mtime=0))


def as_input(digits: NDArray[np.uint8], channels: int) -> torch.Tensor:
    return (torch.tensor(digits) / 255).unsqueeze(1).repeat(1, channels, 1, 1)


def train(model: LeNet5 | PapersLeNet, digits: NDArray[np.uint8], labels: NDArray[np.uint8], steps: int) -> None:
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.003, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(digits), (BATCH,)).numpy()
        loss = functional.cross_entropy(model(as_input(digits[batch], model.channels)), torch.tensor(labels[batch]))
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    model.eval()


def accuracy(model: LeNet5 | PapersLeNet, digits: NDArray[np.uint8], labels: NDArray[np.uint8]) -> float:
    with torch.no_grad():
        answers = torch.cat([model(batch).argmax(1) for batch in torch.split(as_input(digits, model.channels), 500)])
    return float(np.mean(answers.numpy() == labels))


def write_darknet(model: PapersLeNet, folder: Path) -> None:
    (folder / "lenet.cfg").write_text(PAPERS_CFG)
    with (folder / "lenet.weights").open("wb") as file:
        # Version 0.2.0, then the number of images seen.
        file.write(struct.pack("<3iq", 0, 2, 0, 0))
        for layer in (model.conv1, model.conv2, model.fc1, model.fc2):
            for name in ("bias", "weight"):
                file.write(layer.get_parameter(name).detach().numpy().astype("<f4").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("network", choices=["demo", "papers"])
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's IDX files")
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--steps", type=int, default=2000, help=f"batches of {BATCH} to train on (default: 2000)")
    args = parser.parse_args()

    # One thread and one seed give the same weights every time on one machine.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    args.out.mkdir(parents=True, exist_ok=True)
    digits, labels = read_idx(args.mnist, "t10k-images-idx3-ubyte"), read_idx(args.mnist, "t10k-labels-idx1-ubyte")
    training = read_idx(args.mnist, "train-images-idx3-ubyte"), read_idx(args.mnist, "train-labels-idx1-ubyte")
    model = LeNet5() if args.network == "demo" else PapersLeNet()
    train(model, *training, args.steps)
    print(f"accuracy on the {len(digits):,} test digits: {accuracy(model, digits, labels):.2%}")

    if isinstance(model, PapersLeNet):
        write_darknet(model, args.out)
        return
    torch.onnx.export(
        model,
        (as_input(digits[:1], 1),),
        args.out / "lenet5.onnx",
        input_names=["digit"],
        output_names=["scores"],
        opset_version=17,
        # The newer exporter writes the paths of the source files into the model.
        dynamo=False,
    )
    write_idx(args.out / "digits-images.idx.gz", digits[:DEMO_DIGITS])
    write_idx(args.out / "digits-labels.idx.gz", labels[:DEMO_DIGITS])


if __name__ == "__main__":
    main()
