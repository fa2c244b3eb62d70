"""One batched `generate` for each fault, which is how other injectors test a language model.

`download NAME` prints the model's folder. `generate FOLDER PROMPTS FAULTS` flips each bit of a list in turn, and prints
the time and the number of texts that each fault changes.
"""

import csv
import json
import sys
import time
from pathlib import Path
from typing import Any

NEW_TOKENS = 16


def download(name: str) -> dict[str, Any]:
    from huggingface_hub import snapshot_download

    return {"folder": snapshot_download(name, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["*/*"])}


def generate(folder: str, prompts: str, faults: str) -> dict[str, Any]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(Path(prompts).read_text().splitlines(), return_tensors="pt", padding=True)

    def write() -> list[list[int]]:
        texts = model.generate(**batch, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=tokenizer.eos_token_id)
        return [[token for token in text if token != tokenizer.eos_token_id] for text in texts.tolist()]

    golden, changed, started = write(), [], time.perf_counter()
    with Path(faults).open(newline="") as file:
        for row in csv.DictReader(file):
            word = model.get_parameter(row["tensor"]).view(-1).view(torch.int32)[int(row["index"])]
            mask = torch.ones_like(word) << int(row["bit"])
            word ^= mask
            changed.append(sum(faulty != text for faulty, text in zip(write(), golden, strict=True)))
            word ^= mask
    return {"seconds": time.perf_counter() - started, "changed": changed}


if __name__ == "__main__":
    print(json.dumps(download(sys.argv[2]) if sys.argv[1] == "download" else generate(*sys.argv[2:])))
