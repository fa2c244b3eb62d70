"""Language models of transformers that are in memory."""

import json

import pytest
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
