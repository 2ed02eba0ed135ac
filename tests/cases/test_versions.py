"""Pairing of backend versions for a gate."""

import json

import pytest

from bench.cases.versions import list_old_new_backend_pairs
from bench.options.groups import Options


@pytest.mark.parametrize(
    ("labels", "aliases", "pairs"),
    [
        ("torch@a numpy torch@b torch", {}, [("torch@a", "torch@b"), ("torch@a", "torch")]),
        ("old new", {"old": "torch@a", "new": "torch@b"}, [("old", "new")]),
        ("numpy numpy#2", {}, [("numpy", "numpy#2")]),
        (
            "a@git:1 a b@git:1 b",
            {"a": "mine:Net", "b": "mine:Net"},
            [("a@git:1", "a"), ("b@git:1", "b")],
        ),
    ],
)
def test_each_version_is_paired_with_the_first_of_its_backend(labels, aliases, pairs):
    assert (
        list_old_new_backend_pairs(
            Options(backends=tuple(labels.split()), aliases=json.dumps(aliases))
        )
        == pairs
    )
