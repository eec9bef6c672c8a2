from support import tf_cases
from support.tf_ops import cases, check


@cases(tf_cases.all_cases())
def test_eager_rows_and_blocks_agree(case):
    check(case)
