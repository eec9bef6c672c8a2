import os
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from support.federated import keys, record

import feedline as fl
from feedline import federated
from feedline.federated import ClientData, seeded

SCHEMES = {
    "iid": lambda ds, path, seed: federated.partition_iid(ds, path, 12, seed=seed),
    "shards": lambda ds, path, seed: federated.partition_by_shards(
        ds, path, 12, "label", seed=seed
    ),
    "dirichlet": lambda ds, path, seed: federated.partition_dirichlet(
        ds, path, 12, "label", 0.3, seed=seed
    ),
}


def labelled(count=600):
    records = [record(n, label=n % 6, user=f"u'{n % 7}", score=0.5) for n in range(count)]
    return fl.Dataset.from_tensor_slices(np.array(records, object))


def contents(clients):
    return {client: keys(clients.dataset(client)) for client in clients.client_ids}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_example_is_in_one_client_by_seed(tmp_path, scheme):
    first, again, other = (
        contents(SCHEMES[scheme](labelled(601), tmp_path / name, seed))
        for name, seed in [("a", 1), ("b.sqlite.lzma", 1), ("c", 2)]
    )
    assert list(first) == [f"{n:02}" for n in range(12)]
    assert sorted(np.concatenate(list(first.values()))) == list(range(601))
    assert all(held and held == sorted(held) for held in first.values())
    assert first == again == contents(ClientData.from_sqlite(tmp_path / "a", "train")) != other
    assert sorted(os.listdir(tmp_path)) == ["a", "b.sqlite.lzma", "c"]


def test_by_key(tmp_path):
    clients = federated.partition_by_key(labelled(), tmp_path / "db", "user", split="test")
    assert contents(clients) == {f"u'{n}": list(range(n, 600, 7)) for n in range(7)}
    assert clients.splits == ("test",)
    pairs = fl.Dataset.from_tensor_slices((np.arange(12.0).reshape(6, 2), np.arange(6) % 2))
    clients = federated.partition_by_key(pairs, tmp_path / "db", lambda x, y: y)
    assert [x.tolist() for x, _ in clients.dataset("1")] == [[2, 3], [6, 7], [10, 11]]
    assert clients.element_spec == pairs.element_spec


def test_iid_sizes_and_shard_labels(tmp_path):
    sizes = SCHEMES["iid"](labelled(605), tmp_path / "db", 0).example_counts()
    assert Counter(sizes.values()) == {50: 7, 51: 5}
    counts = federated.label_counts(SCHEMES["shards"](labelled(), tmp_path / "db", 0), "label")
    assert all(len(held) <= 2 and held.total() == 50 for held in counts.values())


def test_alpha_sets_the_skew(tmp_path):
    def top_share(alpha):
        path = tmp_path / "db"
        clients = federated.partition_dirichlet(
            labelled(), path, 10, "label", alpha, min_examples=0
        )
        counts = federated.label_counts(clients, "label").values()
        return np.mean([max(held[label] for held in counts) for label in range(6)]) / 100

    shares = [top_share(alpha) for alpha in (1e-300, 0.1, 1, 1e300)]
    assert shares[0] == 1 > shares[1] > 0.5 > shares[2] > 0.2
    assert shares[3] == pytest.approx(0.1)


@pytest.mark.parametrize("least", [1, 7, 20])
def test_small_clients_are_topped_up(tmp_path, least):
    clients = federated.partition_dirichlet(
        labelled(), tmp_path / "db", 30, "label", 0.01, min_examples=least
    )
    assert min(clients.example_counts().values()) == least
    assert sorted(keys(clients.all_clients())) == list(range(600))


@pytest.mark.parametrize("alpha", [0.05, 0.5, 3, 100])
def test_shares_follow_the_dirichlet_distribution(alpha):
    ours = np.sort(seeded.dirichlet(1, alpha, 50_000))
    reference = np.sort(np.random.default_rng(0).dirichlet([alpha] * 50_000))
    assert np.abs(reference.searchsorted(ours) - np.arange(50_000)).max() < 0.015 * 50_000


def test_bad_arguments_leave_no_file(tmp_path):
    path = tmp_path / "db"
    for scheme in SCHEMES.values():
        with pytest.raises(ValueError, match="has 5 examples, too few"):
            scheme(labelled(5), path, 0)
        with pytest.raises(ValueError, match="endless"):
            scheme(labelled(5).repeat(), path, 0)
    for alpha in 0, -1, np.nan, np.inf:
        with pytest.raises(ValueError, match="alpha"):
            federated.partition_dirichlet(labelled(), path, 2, "label", alpha)
    with pytest.raises(fl.ParseError, match="no feature 'writer', only"):
        federated.partition_by_key(labelled(), path, "writer")
    with pytest.raises(ValueError, match="one whole number or string") as caught:
        federated.partition_by_key(labelled(), path, "score")
    assert "element 0" in caught.value.__notes__[0]
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_memory_does_not_follow_the_data(tmp_path, scheme):
    def peak(count):
        records = fl.Dataset.from_generator(
            lambda: (record(n, label=n % 6, data=bytes(1000)) for n in range(count))
        )
        tracemalloc.start()
        try:
            SCHEMES[scheme](records, tmp_path / "db", 0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Twice, since an import or one of Python's own tables may grow during any one run.
    assert min(peak(5000), peak(5000)) < peak(500) + 40_000
