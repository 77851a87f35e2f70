"""Programs, configs and scripts that were written against a release still find all that they name."""

import itertools
import json

import pytest

from tests.fixtures.api import RELEASES, describe


@pytest.fixture(scope="module")
def today():
    return describe()


def names(parameters):
    return [word.partition("=")[0] for word in parameters]


def places(parameters):
    return names(itertools.takewhile(lambda word: word[0] != "*", parameters))


def takes_every_old_call(new, old):
    """The old parameters keep their places and defaults, and no new one is required."""
    new_places, old_places = places(new), places(old)
    keeps_defaults = all(word in new or word in names(new) or word == "*" for word in old)
    needs_no_more = all(word in old or "=" in word or word[0] == "*" for word in new)
    return new_places[: len(old_places)] == old_places and keeps_defaults and needs_no_more


@pytest.mark.parametrize("section", ["names", "types", "commands", "configs"])
@pytest.mark.parametrize("version", sorted(path.stem for path in RELEASES.glob("*.json")))
def test_all_that_was_released_takes_its_old_arguments(today, version, section):
    released, now = json.loads((RELEASES / f"{version}.json").read_text(encoding="utf-8"))[section], today[section]
    assert released
    assert released.keys() - now.keys() == set()
    assert {name: (old, now[name]) for name, old in released.items() if not takes_every_old_call(now[name], old)} == {}


@pytest.mark.parametrize(
    ("new", "works"),
    [
        ("a b=1 c=2 * d=3", True),
        ("a=0 b=1 d=3", True),
        ("a c=2 b=1 * d=3", False),
        ("a b=2 * d=3", False),
        ("a b * d=3", False),
        ("a * b=1 d=3", False),
        ("a b=1", False),
        ("a b=1 * c d=3", False),
    ],
)
def test_a_broken_call_would_be_noticed(new, works):
    assert takes_every_old_call(new.split(), ["a", "b=1", "*", "d=3"]) is works
