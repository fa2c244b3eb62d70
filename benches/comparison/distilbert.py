"""DistilBERT for sentiment, on 8 sentences of 16 tokens. As a program, it exports both.

Arguments: MODEL.onnx SENTENCES.npz
"""

import sys

import numpy as np
import torch
from torch import nn

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
INPUTS = ("input_ids", "attention_mask")
SENTENCES = [
    "A warm and clever film that earns every one of its many laughs.",
    "Two hours of my life that I will never get back again.",
    "The plot is thin, but the two leads make it worth the ticket.",
    "It starts well enough and then slowly runs out of things to say.",
    "I have seldom seen a first feature made with so much care.",
    "Loud, long and far less funny than it believes itself to be.",
    "Not a masterpiece, though it is a pleasant way to spend an evening.",
    "The pictures are lovely, and the script is hard to sit through.",
]


class Stacked(nn.Module):
    """Takes the model's inputs as one tensor, as the benchmark's other networks do."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.model(*inputs).logits
        return scores


def pretrained() -> tuple[nn.Module, torch.Tensor]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokens = tokenizer(SENTENCES, padding="max_length", max_length=16, truncation=True, return_tensors="pt")
    model = AutoModelForSequenceClassification.from_pretrained(NAME).eval()
    return model, torch.stack([tokens[name] for name in INPUTS])


def load() -> tuple[nn.Sequential, torch.Tensor]:
    model, inputs = pretrained()
    return nn.Sequential(Stacked(model)), inputs


def main() -> None:
    (model_file, data_file), (model, inputs) = sys.argv[1:], pretrained()
    np.savez(data_file, **dict(zip(INPUTS, inputs.numpy(), strict=True)))
    example = tuple(inputs[:, :1])
    torch.onnx.export(model, example, model_file, input_names=INPUTS, dynamo=False, do_constant_folding=False)
    print("{}")


if __name__ == "__main__":
    main()
