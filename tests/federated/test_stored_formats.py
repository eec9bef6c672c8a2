"""What users have stored, or drawn from a seed, stays the same in every release.

`write_fixtures` made the files in fixtures/. Never rewrite them: a new format version adds its own.
"""

from pathlib import Path

import pytest
from support.federated import keys, record
from support.records import written

import feedline as fl
from feedline import federated

FIXTURES = Path(__file__).parent / "fixtures"


def write_fixtures(folder):
    written(folder / "keys.tfrecord", map(record, range(12)))
    store = federated.FolderStore(folder)
    spec = federated.DataSpec(
        federated.make_selector("app:/keys", limit=4, where=[("key", "!=", 1)])
    )
    for name, count in ("after-round", 4), ("stopped-round", 1):
        with spec.run(store) as records:
            for _ in range(count):
                next(records)
            spec = spec.resumed(records.resumption_token())
        selector = spec.example_selector_proto
        (folder / f"{name}-v1.selector").write_bytes(selector.SerializeToString())

    elements = fl.Dataset.range(4).map(lambda n: {"x": n / 2, "user": [b"a", b"b"][n % 2]})
    federated.partition_by_key(elements, folder / "elements-v1.sqlite.lzma", "user")


@pytest.fixture(params=["stored", "made anew"])
def folder(request, tmp_path):
    if request.param == "stored":
        return FIXTURES
    write_fixtures(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "expected"), [("after-round", [5, 6, 7, 8]), ("stopped-round", [6, 7, 8])]
)
def test_selectors_with_criteria_and_tokens(folder, name, expected):
    selector = federated.ExampleSelector.FromString((folder / f"{name}-v1.selector").read_bytes())
    assert keys(federated.DataSpec(selector).run(federated.FolderStore(folder))) == expected


def test_a_stored_round_that_stopped_inside_a_take_goes_on_to_every_record():
    """Its first two elements, of epoch 3, were 1 and 3."""
    stored = (FIXTURES / "stopped-in-take-v1.selector").read_bytes()
    selector = federated.ExampleSelector.FromString(stored)
    spec, found = federated.DataSpec(selector, lambda ds: ds.shuffle(4, seed=0).take(5)), []
    for _ in range(3):
        run = spec.run(federated.FolderStore(FIXTURES))
        found.append(keys(run))
        spec = spec.resumed(run.resumption_token())
    assert found[0] == [2, 4, 7]
    assert sorted(found[1] + found[2]) == [0, 5, 6, 8, 9, 10, 11]


def test_a_file_of_elements(folder):
    clients = federated.ClientData.from_sqlite(folder / "elements-v1.sqlite.lzma")
    assert list(clients.dataset("b")) == [{"x": 0.5, "user": b"b"}, {"x": 1.5, "user": b"b"}]
    assert federated.format_spec(clients.element_spec) == "<x=float64,user=str>"


def test_seeded_choices(tmp_path):
    def partition(scheme, *arguments):
        clients = scheme(fl.Dataset.range(12), tmp_path / "db", 3, *arguments, seed=7)
        return [list(clients.dataset(client)) for client in clients.client_ids]

    assert partition(federated.partition_iid) == [[4, 6, 8, 11], [1, 5, 9, 10], [0, 2, 3, 7]]
    shards = partition(federated.partition_by_shards, lambda n: n % 3)
    assert shards == [[4, 5, 7, 8], [0, 1, 6, 10], [2, 3, 9, 11]]
    skewed = partition(federated.partition_dirichlet, lambda n: n % 3, 0.5)
    assert skewed == [[3, 9], [5, 6, 7, 8], [0, 1, 2, 4, 10, 11]]

    clients = federated.ClientData(list("abcdefgh"), lambda _: fl.Dataset.range(1))
    assert clients.sample(5, 3, seed=7) == ["e", "f", "h"]
    assert clients.train_test_client_split(2, seed=7)[1].client_ids == ("c", "e")
