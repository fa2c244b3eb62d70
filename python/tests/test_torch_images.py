"""Images get the preprocessing that timm and transformers give them."""

import numpy as np
import onnx.parser
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from torch import nn

import bitstorm
from bitstorm import _images

#: The tolerance for a pixel: one level of 255, with room for the rounding of f32.
LEVEL = 1.01 / 255


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Sharp-edged pictures, whose sizes leave odd and even margins around a crop."""
    folder, random = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for number, size in enumerate([(97, 61), (50, 83), (25, 21)]):
        blocks = Image.fromarray(random.integers(0, 2, (7, 9, 3), np.uint8) * 255)
        blocks.resize(size, Image.Resampling.NEAREST).save(folder / f"{number}.png")
    return folder


def pictures(folder):
    return [Image.open(path) for path in sorted(folder.iterdir())]


def prepared_for(module, folder, **settings):
    """The inputs that a call would give to `module`, found without the time that its export takes."""
    _images.complete(module, folder, None, settings)
    shape = settings.pop("input_shape")
    graph = f"g (float[1,{','.join(map(str, shape))}] x) => (float[1,N] y) {{ y = Flatten(x) }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    answers = bitstorm.predict(model, folder, task="values", device="cpu", **settings)
    return np.asarray(answers.filter(like="score_")).reshape(-1, *shape)


def tiny_timm(**config):
    torch.manual_seed(0)
    return timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 32, 32), **config}).eval()


@pytest.mark.parametrize(
    "config",
    [
        {"crop_pct": 0.95, "interpolation": "bicubic", "mean": (0.1, 0.5, 0.7), "std": (1, 0.5, 0.5)},
        {"crop_pct": 0.875, "interpolation": "bilinear"},
        {"crop_pct": 1.0, "interpolation": "lanczos"},
        {"crop_pct": 0.9, "crop_mode": "squash", "input_size": (3, 24, 32)},
    ],
)
def test_a_folder_is_prepared_as_timm_prepares_it(folder, config):
    model = tiny_timm(**config)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    theirs = np.stack([transform(picture) for picture in pictures(folder)])
    assert np.abs(prepared_for(model, folder) - theirs).max() <= 2 * LEVEL / min(model.pretrained_cfg["std"])


@pytest.mark.parametrize("family", sorted(_images.PLAIN_PROCESSORS))
def test_a_folder_is_prepared_as_transformers_prepares_it(folder, family, tmp_path):
    kind = getattr(transformers, f"{family}ImageProcessor")
    size = {"shortest_edge": 23} if kind().size.get("shortest_edge") else {"height": 23, "width": 25}
    processor = kind(size=size, crop_size={"height": 20, "width": 20})
    processor.save_pretrained(tmp_path)
    model = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=2, hidden_sizes=[4], depths=[1]))
    model.name_or_path = str(tmp_path)
    theirs = processor(pictures(folder), return_tensors="pt").pixel_values.numpy()
    assert np.abs(prepared_for(model, folder) - theirs).max() <= 2 * LEVEL / min(processor.image_std)


def test_a_timm_model_answers_as_in_timm_and_its_folder_keeps_the_settings(folder, command_line, tmp_path):
    model = tiny_timm(crop_pct=0.95, interpolation="bicubic")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    theirs = model(torch.stack([transform(picture) for picture in pictures(folder)])).detach().numpy()
    bitstorm.run(model, folder, count=2, device="cpu", out=tmp_path)
    settings = (tmp_path / "campaign.toml").read_text()
    assert 'interpolation = "bicubic"' in settings and "crop-from = [33]" in settings
    ours = bitstorm.predict(model, folder, task="values", device="cpu").filter(like="score_")
    assert np.abs(np.asarray(ours) - theirs).max() < 0.01 * np.abs(theirs).max()
    assert command_line("run", tmp_path / "campaign.toml")["complete"]


def test_keywords_win_and_only_raw_pixels_are_normalised(folder):
    model = tiny_timm(mean=(0.1, 0.2, 0.3), std=(1, 2, 3))

    def added(inputs, **given):
        settings = dict(given)
        _images.complete(model, folder, inputs, settings)
        return {name: value for name, value in settings.items() if value != given.get(name)}

    assert added(None, resize="stretch", mean=0) == {"std": (1, 2, 3), "input_shape": (3, 32, 32)}
    assert added(np.zeros((1, 3, 9, 9), np.uint8)) == {"mean": (0.1, 0.2, 0.3), "std": (1, 2, 3)}
    assert added(np.zeros((1, 3, 9, 9), np.float32)) == {}
    with pytest.raises(bitstorm.Error, match="give mean, std"):
        added(None, scale=1)


def test_a_model_that_does_not_know_its_preprocessing_gets_a_message_that_asks_for_it(folder):
    squeezenet = torchvision.models.squeezenet1_1()
    with pytest.raises(bitstorm.Error, match=r"torchvision model, so give mean, std, resize, .*weights\.transforms"):
        bitstorm.predict(squeezenet, folder, input_shape=(3, 32, 32))
    with pytest.raises(bitstorm.Error, match="timm model, so give mean, std, resize, input_shape"):
        bitstorm.predict(nn.Sequential(tiny_timm(), nn.Softmax(1)), folder)
    with pytest.raises(bitstorm.Error, match="timm model, so give resize,"):
        bitstorm.predict(tiny_timm(crop_mode="border"), folder)
    with pytest.raises(bitstorm.Error, match="transformers model, so give mean"):
        bitstorm.predict(transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[4], depths=[1])), folder)
