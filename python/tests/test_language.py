"""Language models from a folder, with prompts in memory."""

import json
from pathlib import Path

import pandas as pd
import pytest

import bitstorm
from bitstorm._language import continuations

FIXTURES = Path(__file__).parents[2] / "tests/fixtures/language"
PROMPTS = (FIXTURES / "prompts.txt").read_text().splitlines()


def test_prompts_in_memory_give_what_their_file_gives(tmp_path):
    expected = json.loads((FIXTURES / "gpt2/continuations.json").read_text())
    for prompts in (PROMPTS, pd.Series(PROMPTS), FIXTURES / "prompts.txt"):
        assert list(bitstorm.predict(FIXTURES / "gpt2", prompts, new_tokens=6)["prediction"]) == expected["plain"]
    settings = {"new_tokens": 6, "target": "kv-cache", "count": 20}
    from_file = bitstorm.run(FIXTURES / "gpt2", FIXTURES / "prompts.txt", **settings)
    from_memory = bitstorm.run(FIXTURES / "gpt2", PROMPTS, out=tmp_path / "out", **settings)
    assert from_memory.faults.equals(from_file.faults)
    assert from_memory.faults["not_reached"].sum() > 0


def test_a_continuation_stays_the_text_that_was_written():
    table = "input,prediction\n0,007\n1,\n2,''s\n3,' - a\n4,\"\n\nNA\"\n"
    assert list(continuations(table)["prediction"]) == ["007", "", "'s", " - a", "\n\nNA"]


def test_data_that_is_no_prompts_is_refused():
    with pytest.raises(bitstorm.Error, match="list of prompts"):
        bitstorm.run(FIXTURES / "gpt2", [[1, 2, 3]])


def test_a_rule_of_ones_own_is_refused():
    with pytest.raises(bitstorm.UsageError, match="a language model takes no rule"):
        bitstorm.run(FIXTURES / "gpt2", PROMPTS, rule=lambda golden, faulty: (golden != faulty).any(1))
