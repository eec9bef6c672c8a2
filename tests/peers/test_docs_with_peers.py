import pytest
from support.docs import pages, run_page


@pytest.mark.parametrize("page", pages(with_peers=True), ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stderr
