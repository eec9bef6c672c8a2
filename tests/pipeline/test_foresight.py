from feedline.ops.foresight import Foresight


def after(*lookups):
    foresight = Foresight(is_shared=True)
    foresight.given = 16
    for positions in lookups:
        foresight.add(list(positions))
    return foresight.coming(6, 1, 1000)


def test_a_share_is_followed():
    assert after(range(4), range(16, 20), range(32, 36)) == [48, 49, 50, 51, 64, 65]


def test_rows_that_threads_look_up_out_of_order_are_no_share():
    assert after(range(100), [102], [104], [106]) == [107, 108, 109, 110, 111, 112]
    assert after(range(100), [102]) == [103, 104, 105, 106, 107, 108]


def test_what_a_chance_pattern_skipped_is_foreseen_after_all():
    foresight = Foresight(is_shared=True)
    foresight.add([0, 4, 8])
    assert foresight.coming(3, 1, 1000) == [12, 16, 20]
    foresight.add([1, 2, 3, 5, 6, 7])
    assert foresight.coming(3, 1, 1000) == [9, 10, 11]
