"""Language models of transformers that are in memory."""

import json
import shutil
from functools import partial

import pytest
import safetensors.torch
import transformers
from test_language import FIXTURES, PROMPTS

import bitstorm


def test_a_model_in_memory_gives_what_its_folder_gives(tmp_path):
    folder = FIXTURES / "qwen3"
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    expected = json.loads((folder / "continuations.json").read_text())["chat"]
    for given, more in [(model, {}), (model, {"tokenizer": tokenizer}), ((model, tokenizer), {})]:
        found = bitstorm.predict(given, PROMPTS, new_tokens=6, chat=True, activation_format="f32", **more)
        assert list(found["prediction"]) == expected

    settings = {"new_tokens": 6, "count": 30, "fault": "flip"}
    first, again = (bitstorm.run(model, PROMPTS, tokenizer=tokenizer, out=tmp_path, **settings) for _ in range(2))
    assert first.faults.equals(bitstorm.run(folder, PROMPTS, **settings).faults)
    assert again.summary["total"] == first.summary["total"]
    assert bitstorm.inspect(model)["task"] == "generation"


def test_a_new_model_needs_its_tokenizer():
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=4, n_head=1, n_layer=1, vocab_size=8))
    with pytest.raises(bitstorm.Error, match="tokenizer="):
        bitstorm.run(model, PROMPTS)


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "qwen3", "qwen3 with its head twice"])
def test_transformers_loads_a_faulty_folder_and_writes_the_texts_of_a_replay(family, tmp_path):
    folder = shutil.copytree(FIXTURES / family.split()[0], tmp_path / "golden")
    if "twice" in family:
        tensors = safetensors.torch.load_file(folder / "model.safetensors")
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
        safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    golden = transformers.AutoModelForCausalLM.from_pretrained(folder)
    names = [name for name, weight in golden.named_parameters() if weight.dim() == 2]
    faults = "+".join(f"{name}:{index}::set:{value}" for name in names[::3] for index, value in [(70, 4), (33, -3)])

    out = bitstorm.corrupt(folder, faults, out=tmp_path / "faulty")
    faulty, expected = transformers.AutoModelForCausalLM.from_pretrained(out), bitstorm.corrupt(golden, faults)
    assert all(tensor.equal(expected.state_dict()[name]) for name, tensor in faulty.state_dict().items())
    tokenizer, written = transformers.PreTrainedTokenizerFast(tokenizer_file=str(out / "tokenizer.json")), []
    for prompt in PROMPTS:
        tokens = tokenizer(prompt, return_tensors="pt").input_ids
        text = faulty.float().generate(tokens, max_new_tokens=6, do_sample=False)[0, tokens.shape[1] :]
        written.append(tokenizer.decode(text, skip_special_tokens=True))
    ours = partial(bitstorm.predict, folder, PROMPTS, new_tokens=6, activation_format="f32")
    assert list(ours(replay=faults)["prediction"]) == written != list(ours()["prediction"])
