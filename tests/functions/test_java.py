"""Our answers against Java 17's, which record_java.py recorded."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.functions import call

CASES = defaultdict(list)
with Path(__file__).with_name("java.jsonl").open(encoding="utf-8") as lines:
    for function_name, *case in map(json.loads, lines):
        CASES[function_name].append(case)


def agrees(ours, javas):
    if type(ours) is not type(javas):
        return False
    return ours == (pytest.approx(javas, rel=1e-14, abs=0) if type(javas) is float else javas)


@pytest.mark.parametrize("name", CASES)
def test_same_answer_as_java(name):
    answers = [(arguments, call(name, *arguments), javas) for arguments, javas in CASES[name]]
    assert [answer for answer in answers if not agrees(*answer[1:])] == []
