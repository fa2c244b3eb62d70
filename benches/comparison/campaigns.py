"""The campaigns of the peer benchmark. Paths are within the data folder."""

from dataclasses import dataclass
from pathlib import Path

MNIST = ["mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"]
INJECTORS = ("mrfi", "pytorchfi", "tuned-pytorch")
# Peers that are plain PyTorch loops. One plain inference is the least that an injector spends on a fault.
LOOPS = ("pytorch-inference", "tuned-pytorch")
# A placeholder for a list of every 20th published fault, which the benchmark writes.
SPACED_LIST = "SPACED-LIST"
# The files that comparison.distilbert and comparison.real_size export.
MODEL, SENTENCES, PHOTOS = EXPORTED = ("exported.onnx", "sentences.npz", "photos.npy")
REAL_SIZE = ("resnet50", "resnet50-int8", "vit")
CIFAR: list[str | Path] = ["--data", Path("cifar10/images.npy"), "--limit", "32"]
CIFAR += ["--mean", "0.4914,0.4822,0.4465", "--std", "0.2023,0.1994,0.2010"]

SUBJECTS: dict[str, list[str | Path]] = {
    "lenet": ["--model", Path("lenet/lenet.cfg"), "--data", Path(MNIST[0]), "--limit", "37"],
    "resnet20": ["--model", Path("resnet20/resnet20.onnx"), *CIFAR],
    "resnet20-qdq": ["--model", Path("quantised/resnet20-qdq.onnx"), *CIFAR],
    "distilbert": ["--model", MODEL, "--data", SENTENCES],
    **{name: ["--model", MODEL, "--data", PHOTOS] for name in REAL_SIZE},
    "yolo": ["--model", Path("yolov3-tiny/yolov3-tiny.cfg"), "--data", Path("photos"), "--limit", "4"],
}


@dataclass(frozen=True)
class Campaign:
    subject: str
    flags: tuple[str | Path, ...]
    peers: tuple[str, ...] = ()
    command: str = "run"
    # A label and a second bitstorm campaign, with which this campaign is compared.
    against: tuple[str, "Campaign"] | None = None
    # The most faults that a peer runs, where each takes it long.
    peer_faults: int | None = None


PUBLISHED: tuple[str | Path, ...] = ("--fault-list", Path("resnet20/published-faults.csv"))
ACTIVATION_FLIPS = ("--target", "activation", "--fault", "flip", "--count")
FLIPS = ("--fault", "flip", "--count")
WEIGHT_FLIPS = ("--target", "weight", *FLIPS, "832")
ARRAY = ("--systolic", "16x16", "--count", "500")

CAMPAIGNS = {
    "lenet-sample": Campaign("lenet", (), INJECTORS),
    "lenet-sample-screened": Campaign("lenet", ("--screen",), INJECTORS),
    "lenet-million": Campaign("lenet", ("--count", "1000000"), INJECTORS),
    "lenet-exhaustive": Campaign("lenet", ("--exhaustive",), INJECTORS),
    "resnet20": Campaign("resnet20", ("--fault-list", SPACED_LIST), ("pytorch-inference", *INJECTORS)),
    "resnet20-screened": Campaign("resnet20", (*PUBLISHED, "--screen"), ("pytorch-inference", *INJECTORS)),
    "resnet20-activations": Campaign("resnet20", (*ACTIVATION_FLIPS, "400"), LOOPS),
    "resnet20-activations-screened": Campaign("resnet20", (*ACTIVATION_FLIPS, "16000", "--screen"), LOOPS),
    "resnet20-sweep": Campaign("resnet20", ("--repeat", "10"), LOOPS, "sweep"),
    "resnet20-qdq": Campaign("resnet20-qdq", WEIGHT_FLIPS, against=("float", Campaign("resnet20", WEIGHT_FLIPS))),
    "array-permanent": Campaign("resnet20-qdq", ARRAY, ("pytorch-inference",)),
    "array-transient": Campaign("resnet20-qdq", (*ARRAY, "--fault", "flip"), ("pytorch-inference",)),
    "yolo-screened": Campaign(
        "yolo", (*FLIPS, "4000", "--screen"), against=("exact", Campaign("yolo", (*FLIPS, "4000")))
    ),
    "distilbert-screened": Campaign("distilbert", (*FLIPS, "10000", "--screen"), ("pytorch-inference",)),
    "resnet50": Campaign("resnet50", (*FLIPS, "400"), ("pytorch-inference",), peer_faults=10),
    "resnet50-screened": Campaign("resnet50", (*FLIPS, "5000", "--screen"), ("pytorch-inference",), peer_faults=10),
    "resnet50-map": Campaign("resnet50", (), ("pytorch-inference",), "map", peer_faults=10),
    "resnet20-map": Campaign("resnet20", (), ("pytorch-inference",), "map"),
    "vit-screened": Campaign("vit", (*FLIPS, "2000", "--screen"), ("pytorch-inference",), peer_faults=5),
    "resnet50-int8": Campaign("resnet50-int8", (*FLIPS, "400"), ("onnxruntime-inference",), peer_faults=20),
    "vit": Campaign("vit", (*FLIPS, "60"), ("pytorch-inference",), peer_faults=5),
}

# A language model's subject is its name at huggingface.co. The flags end in `--count N`.
BLOCK_FLIPS = ("--tensors", "transformer.h.*.weight", *FLIPS)
LANGUAGE_CAMPAIGNS = {
    "distilgpt2": Campaign("distilbert/distilgpt2", (*BLOCK_FLIPS, "200"), ("generate",)),
    "distilgpt2-screened": Campaign("distilbert/distilgpt2", ("--screen", *BLOCK_FLIPS, "3000"), ("generate",)),
    "smollm2": Campaign("HuggingFaceTB/SmolLM2-135M", (*FLIPS, "100")),
}
