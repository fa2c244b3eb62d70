from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import bitstorm

FEW = {"fault": "flip", "bits": "28-31", "count": 80, "target": "parameters", "device": "cpu"}


@pytest.fixture
def module():
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 3, 5, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(192, 10)]
    return nn.Sequential(*layers)


def test_a_module_counts_as_its_file_does_and_is_left_as_it_was(module, digits, command_line, tmp_path):
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    result = bitstorm.run(module, digits[0], out=tmp_path / "out", **FEW)
    assert module.training and all(torch.equal(before[name], tensor) for name, tensor in module.state_dict().items())
    assert {"0.weight", "1.running_var", "5.bias"} <= set(result.by_tensor.tensor) <= set(before)

    torch.onnx.export(module.eval(), (torch.zeros(1, 1, 28, 28),), tmp_path / "net.onnx", optimize=False)
    np.save(tmp_path / "images.npy", digits[0])
    flags = [word for name, value in FEW.items() for word in (f"--{name}", value)]
    theirs = command_line("run", "--model", tmp_path / "net.onnx", "--data", tmp_path / "images.npy", *flags)
    assert theirs["by_bit"] == result.summary["by_bit"]
    # A second export is the same campaign, so it is only reported.
    assert bitstorm.run(module, digits[0], out=tmp_path / "out", **FEW).summary["seconds"] == result.summary["seconds"]


def test_a_loader_gives_inputs_and_labels(module, digits):
    images = torch.tensor(digits[0][:, None] / 255, dtype=torch.float32)
    labels = module.eval()(images).argmax(dim=1)
    answers = bitstorm.predict(module, DataLoader(TensorDataset(images, labels), batch_size=5), limit=7, device="cpu")
    assert (len(answers), answers.attrs["golden_accuracy"]) == (7, 1)


def test_a_module_that_its_export_does_not_match_is_an_error():
    class Changeable(nn.Linear):
        def forward(self, rows):
            return super().forward(rows) + (0 if torch.onnx.is_in_onnx_export() else 0.1)

    with pytest.raises(bitstorm.Error, match="differs from the module"):
        bitstorm.predict(Changeable(4, 3), torch.ones(2, 4))


def test_a_module_that_does_not_take_the_data_is_an_error(module, root):
    with pytest.raises(bitstorm.Error, match="does not run on the data"):
        bitstorm.predict(module, torch.ones(2, 7))
    with pytest.raises(bitstorm.Error, match="input_shape"):
        bitstorm.predict(module, root / "models/digits-images.idx.gz")


def test_a_model_from_transformers_takes_its_tokenizers_output():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=9, **sizes)).eval()
    tokens = transformers.BatchEncoding(
        {"input_ids": torch.tensor([[2, 5, 3], [2, 3, 0]]), "attention_mask": torch.tensor([[1, 1, 1], [1, 1, 0]])}
    )
    answers = bitstorm.predict(model, tokens, task="values", device="cpu")
    assert np.allclose(answers.filter(like="score_"), model(**tokens).logits.detach(), atol=1e-6)


def test_modules_are_exported_from_several_threads_at_once(module, digits):
    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(lambda _: bitstorm.predict(module, digits[0], device="cpu"), range(3)))
    alone = bitstorm.predict(module, digits[0], device="cpu")
    assert all(answer.equals(alone) for answer in answers)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_exports_what_its_parent_has_exported(in_forked_child):
    module, rows = nn.Linear(512, 512), torch.ones(2, 512)
    parents = bitstorm.predict(module, rows, task="values")
    assert in_forked_child(lambda: bitstorm.predict(module, rows, task="values")).equals(parents)


def test_an_exporters_error_has_no_colour_codes():
    class Branching(nn.Linear):
        def forward(self, rows):
            return super().forward(rows) if rows.sum() > 0 else rows

    with pytest.raises(bitstorm.Error, match="cannot export") as caught:
        bitstorm.predict(Branching(4, 4), torch.ones(2, 4))
    assert "\x1b" in str(caught.value.__cause__) and "\x1b" not in str(caught.value)
