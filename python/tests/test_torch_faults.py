"""Faults in the words that PyTorch modules store, against plain PyTorch."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao import pruning, quantization
from torch.ao.quantization import quantize_fx
from torch.nn.utils import parametrizations, prune

import bitstorm

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGES = torch.rand(6, 1, 8, 8, generator=torch.Generator().manual_seed(1))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.enter, self.leave = quantization.QuantStub(), quantization.DeQuantStub()
        self.conv, self.norm, self.relu = nn.Conv2d(1, 3, 3, 2), nn.BatchNorm2d(3), nn.ReLU()
        self.fc = nn.Linear(27, 4)
        self.eval()

    def forward(self, images):
        return self.leave(self.fc(self.relu(self.norm(self.conv(self.enter(images)))).flatten(1)))


class Sequences(nn.Module):
    def __init__(self, kind):
        super().__init__()
        torch.manual_seed(0)
        self.cells, self.fc = kind(8, 5, 2, batch_first=True, bidirectional=True), nn.Linear(10, 4)

    def forward(self, images):
        return self.fc(self.cells(images[:, 0, :3])[0][:, -1])


def pruned(kind=torch.float32):
    net = Net().to(kind)
    for layer, name in [(net.conv, "weight"), (net.fc, "weight"), (net.fc, "bias")]:
        prune.l1_unstructured(layer, name, 0.4)
    return net


def sparsified():
    net, sparsifier = Net(), pruning.WeightNormSparsifier(0.4, sparse_block_shape=(1, 1))
    sparsifier.prepare(net, [{"tensor_fqn": "fc.weight"}])
    sparsifier.step()
    return net


def normed(weight_norm):
    net = Net()
    weight_norm(net.conv)
    weight_norm(net.fc, dim=1)
    return net


def calibrated(prepared):
    prepared(IMAGES)
    return prepared


def eager(fused=("conv", "norm", "relu")):
    net = quantization.fuse_modules(Net(), [list(fused)]) if fused else Net()
    net.qconfig = quantization.get_default_qconfig(torch.backends.quantized.engine)
    return quantization.convert(calibrated(quantization.prepare(net)))


def traced():
    mapping = quantization.get_default_qconfig_mapping(torch.backends.quantized.engine)
    return quantize_fx.convert_fx(calibrated(quantize_fx.prepare_fx(Net(), mapping, (IMAGES,))))


#: Each kind of module: how it is made, two stored tensors, their format, and the tolerance on its outputs.
MODULES = {
    "half": (lambda: Net().half(), "conv.weight fc.weight", "f16", 0.005),
    "bf16": (lambda: Net().bfloat16(), "conv.weight fc.weight", "bf16", 0.03),
    "double": (lambda: Net().double(), "conv.weight fc.weight", "f64-high", 1e-5),
    "pruned": (pruned, "conv.weight_orig fc.weight_orig", "f32", 1e-5),
    "pruned bf16": (lambda: pruned(torch.bfloat16), "conv.weight_orig fc.weight_orig", "bf16", 0.03),
    "pruned double": (lambda: pruned(torch.float64), "conv.weight_orig fc.weight_orig", "f64-high", 1e-5),
    "sparsified": (sparsified, "fc.parametrizations.weight.original", "f32", 1e-5),
    "hooked norm": (lambda: normed(nn.utils.weight_norm), "conv.weight_v fc.weight_v", "f32", 1e-5),
    "parametrised norm": (
        lambda: normed(parametrizations.weight_norm),
        "conv.parametrizations.weight.original1 fc.parametrizations.weight.original1",
        "f32",
        1e-5,
    ),
    "eager": (eager, "conv.weight fc.weight", "int8", 0.02),
    "not fused": (lambda: eager(()), "conv.weight fc.weight", "int8", 0.02),
    "norm fused with ReLU": (lambda: eager(("norm", "relu")), "conv.weight fc.weight", "int8", 0.02),
    "traced": (traced, "conv.weight fc.weight", "int8", 0.02),
    "dynamic": (lambda: quantization.quantize_dynamic(Net()), "fc.weight", "int8", 1e-4),
    "dynamic half": (lambda: quantization.quantize_dynamic(Net(), dtype=torch.float16), "fc.weight", "f16", 1e-4),
    "dynamic LSTM": (lambda: quantization.quantize_dynamic(Sequences(nn.LSTM)), "cells.weight_ih_l1", "int8", 0.001),
    "dynamic GRU": (lambda: quantization.quantize_dynamic(Sequences(nn.GRU)), "cells.weight_hh_l0", "int8", 0.001),
}


def outputs(module):
    """The module's outputs for one image at a time, since dynamic quantisation depends on the batch."""
    kind = next(module.parameters(), IMAGES).dtype
    with torch.no_grad():
        return torch.cat([module(image[None].to(kind)) for image in IMAGES]).double().numpy()


@pytest.mark.parametrize("kind", MODULES)
def test_faults_strike_the_words_that_a_module_stores(kind, tmp_path):
    make, names, word, tolerance = MODULES[kind]
    module, names = make(), names.split()
    golden = outputs(module)
    result = bitstorm.run(module, IMAGES, fault="flip", count=40, verify=10, task="values", out=tmp_path)
    (exported,) = tmp_path.rglob("*.onnx")
    formats = {row["tensor"]: row["format"] for row in bitstorm.inspect(exported)["tensors"] if row["min"] is not None}
    # `corrupt` refuses any tensor that the export has and the module does not.
    bitstorm.corrupt(module, [f"{name}:0:0:flip" for name in formats])
    assert [formats[name] for name in names] == [word] * len(names) and set(names) <= set(result.by_tensor.tensor)

    sign = result.by_tensor.set_index("tensor").width[names[0]] - 1
    faults = [f"{name}:{index}:{sign}:flip" for name in names for index in range(0, 24, 2)]
    faults = "+".join([*faults, f"{names[0]}:7::zero", f"{names[0]}:9::set:0.05"])
    ours = bitstorm.predict(exported, IMAGES, replay=faults, task="values").filter(like="score_").to_numpy()
    theirs, largest = outputs(bitstorm.corrupt(module, faults)), np.abs(golden).max()
    assert np.abs(ours - theirs).max() <= tolerance * largest < np.abs(golden - theirs).max() / 2
    assert (outputs(module) == golden).all()


def test_inline_parity_reaches_a_weight_through_its_norm():
    module = normed(nn.utils.weight_norm)
    for layer in [module.conv, module.fc]:
        layer.weight_v.data = layer.weight_v.data.bfloat16().float()
    flags = {"format": "bf16", "task": "values", "protect": "inline-parity", "protect_tensors": "*weight_v"}
    ours, before = bitstorm.predict(module, IMAGES, **flags).filter(like="score_").to_numpy(), outputs(module)
    for layer in [module.conv, module.fc]:
        words = layer.weight_v.data.view(torch.int32)
        words ^= (sum(words >> bit & 1 for bit in range(16, 32)) % 2) << 16
    assert np.abs(ours - outputs(module)).max() < 1e-5 < np.abs(before - outputs(module)).max() / 10


def test_a_fault_in_a_pruned_weight_is_masked_and_one_in_its_mask_is_not():
    module = pruned()
    faults = bitstorm.run(
        module, IMAGES, fault="set:50", tensors="fc.weight_orig,fc.weight_mask", exhaustive=True
    ).faults
    is_pruned = (module.fc.weight_mask == 0).reshape(-1).numpy()
    of_weights, of_mask = (faults[faults.tensor == f"fc.weight_{part}"] for part in ["orig", "mask"])
    assert (of_weights.masked[is_pruned] == 6).all() and of_weights.unsafe[~is_pruned].sum() > 0
    assert of_mask.unsafe[is_pruned].sum() > 0


@pytest.mark.parametrize("fault", ["zero", "set:1000", "set:-0.5", "random"])
def test_replaced_words_agree_with_a_plain_loop(fault):
    module = Net()
    faults = bitstorm.run(module, IMAGES, fault=fault, exhaustive=True, task="classification").faults
    golden = torch.tensor(outputs(module))
    top = golden.argmax(1, keepdim=True)
    for row in faults.itertuples():
        faulty = copy.deepcopy(module)
        weights = faulty.get_parameter(row.tensor).data.view(-1)
        if fault == "random":
            weights.numpy().view("u4")[row.index] = int(row.fault.removeprefix("word:"), 16)
        else:
            weights[row.index] = float(fault.partition(":")[2] or 0)
        scores = torch.tensor(outputs(faulty))
        was, now = (it.softmax(1).gather(1, top)[:, 0] for it in [golden, scores])
        safe = scores.isfinite().all(1) & (scores.argmax(1) == top[:, 0]) & ((now - was).abs() <= 0.05 * was)
        assert row.unsafe == (~safe).sum(), row
    assert len(faults) == 27 + 108 and faults.unsafe.sum() > 0


def test_flips_in_doubles_agree_with_a_plain_loop_and_cover_half_the_stored_bits():
    module = Net().double()
    result = bitstorm.run(module, IMAGES, fault="flip", bits="0,29,30", exhaustive=True, task="values", tolerance=1)
    golden = outputs(module)
    for row in result.faults.itertuples():
        faulty = copy.deepcopy(module)
        weights = faulty.get_parameter(row.tensor).data.view(-1)
        weights.view(torch.int64)[row.index] ^= 1 << (32 + row.bit)
        assert row.unsafe == (~(np.abs(outputs(faulty) - golden) <= 1).all(1)).sum(), row
        if row.bit == 0:
            upper = (weights[row.index].numpy().view("i8") >> 32 << 32).view("f8")
            assert np.float32(row.faulty_value) == upper
    assert result.summary["stored_bits_covered"] == pytest.approx((27 + 108) * 3 / ((27 + 3 + 12 + 108 + 4) * 64))
    assert any("upper 32 bits" in warning for warning in result.summary["warnings"])


def test_a_float_module_that_is_ready_to_be_quantised_is_exported_like_any_other():
    module = Net()
    plain = bitstorm.inspect(module, IMAGES)
    module.add = torch.ao.nn.quantized.FloatFunctional()
    assert bitstorm.inspect(module, IMAGES) == plain


def test_a_faulty_module_differs_in_the_struck_bits_alone():
    module = Net()
    faulty = bitstorm.corrupt(module, ber=0.01, target="weight", bits="0-22")
    changed = {name for name, it in faulty.state_dict().items() if not torch.equal(it, module.state_dict()[name])}
    bits = (faulty.fc.weight.data.view(torch.int32) ^ module.fc.weight.data.view(torch.int32)).numpy()
    assert changed == {"conv.weight", "fc.weight"} and bits.max() < 1 << 23
    with pytest.raises(bitstorm.UsageError, match=r'the nearest name is "fc\.weight"'):
        bitstorm.corrupt(module, "fc.wieght:0::zero")
