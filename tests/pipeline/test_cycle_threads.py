"""Sources of a parallel interleave get threads unless they have all been brief."""

from support.pipelines import plain

import feedline as fl
from feedline.ops.cycle_threads import SlotCosts


def brief_ones_until_a_try(costs):
    count = 0
    while not costs.are_small():
        costs.note_source(is_brief=True, had_thread=True)
        count += 1
    return count


def test_one_long_source_brings_the_threads_back():
    costs = SlotCosts()
    assert brief_ones_until_a_try(costs) > 1
    costs.note_source(is_brief=False, had_thread=False)
    assert not costs.are_small()


def test_sources_that_wait_for_a_disk_are_tried_ever_more_seldom():
    costs, tries, sources = SlotCosts(), 0, 0
    while sources < 10_000:
        sources, tries = sources + brief_ones_until_a_try(costs), tries + 1
        costs.note_source(is_brief=False, had_thread=False)
    assert tries < 10


def test_the_order_is_the_same_with_and_without_threads():
    def build(calls):
        return fl.Dataset.range(300).interleave(lambda n: fl.Dataset.range(n % 9), 5, 2, calls)

    assert plain(build(4)) == plain(build(None))
