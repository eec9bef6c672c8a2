import pickle
from collections import Counter

import numpy as np
import pytest
from support.federated import KEY, keys, mixed_rows, record, write_database

import feedline as fl
from feedline.federated import ClientData
from feedline.testing import assert_resumable

EXPECTED = {client: list(range(n, 60, 3)) for n, client in enumerate("abc")} | {"none": []}


def records_of(client):
    return fl.Dataset.from_tensor_slices(
        np.array([*map(record, EXPECTED[client]), b""], object)
    ).take(len(EXPECTED[client]))


@pytest.fixture(params=["sqlite", "function"])
def clients(request, tmp_path):
    if request.param == "function":
        return ClientData(reversed(EXPECTED), records_of)
    path = write_database(tmp_path / "db", mixed_rows(), empty=[("train", "none")])
    return ClientData.from_sqlite(path)


def numbered(count):
    return ClientData(map(str, range(count)), lambda client: fl.Dataset.range(int(client) % 4))


def test_ids_counts_and_datasets(clients):
    assert clients.client_ids == ("a", "b", "c", "none")
    assert (len(clients), "a" in clients, "z" in clients, 3 in clients) == (4, True, False, False)
    assert clients.example_counts() == {"a": 20, "b": 20, "c": 20, "none": 0}
    assert clients.num_examples("b") == 20
    assert {client: keys(clients.dataset(client)) for client in clients.client_ids} == EXPECTED
    assert clients.element_spec == fl.TensorSpec((), bytes)
    assert keys(pickle.loads(pickle.dumps(clients)).dataset("c")) == EXPECTED["c"]
    with pytest.raises(ValueError, match="no client 'z'"):
        clients.dataset("z")
    with pytest.raises(TypeError, match="a client id is a str"):
        clients.dataset(0)


def test_all_clients_together(clients):
    assert keys(clients.all_clients()) == EXPECTED["a"] + EXPECTED["b"] + EXPECTED["c"]
    orders = {tuple(keys(clients.all_clients(seed))[::20]) for seed in range(30)}
    assert len(orders) == 6
    assert keys(clients.subset(["c"]).all_clients()) == EXPECTED["c"]
    assert_resumable(lambda: clients.all_clients(3).shuffle(9, seed=0).batch(7))


def test_preprocess_applies_to_each_client(clients):
    batched = clients.preprocess(lambda ds: ds.parse_example(KEY)).preprocess(
        lambda ds: ds.batch(15)
    )
    assert [len(batch["key"]) for batch in batched.all_clients()] == [15, 5] * 3
    expected = {"key": fl.TensorSpec((None,), np.int64)}
    assert batched.element_spec == batched.all_clients().element_spec == expected
    assert batched.num_examples("a") == 20
    assert keys(clients.dataset("a")) == EXPECTED["a"]
    assert_resumable(lambda: batched.all_clients().shuffle(3, seed=0))


def test_a_state_is_tied_to_the_clients(clients):
    state = iter(clients.subset(["a", "b"]).all_clients()).state_dict()
    with pytest.raises(fl.CheckpointError):
        iter(clients.subset(["a", "c"]).all_clients()).load_state_dict(state)


def test_bad_ids():
    with pytest.raises(ValueError, match="twice"):
        ClientData(["a", "a"], records_of)
    for ids in "abc", [1, 2]:
        with pytest.raises(TypeError):
            ClientData(ids, records_of)


def test_held_out_clients_are_apart_and_not_empty():
    clients = numbered(40)
    train, test = clients.train_test_client_split(10, seed=1)
    assert sorted(train.client_ids + test.client_ids) == list(clients.client_ids)
    assert len(test) == 10
    assert all(test.example_counts().values())
    assert test.client_ids == clients.train_test_client_split(10, seed=1)[1].client_ids
    assert test.client_ids != clients.train_test_client_split(10, seed=2)[1].client_ids
    with pytest.raises(ValueError, match="no client"):
        train.dataset(test.client_ids[0])
    with pytest.raises(ValueError, match="only 30 have examples"):
        clients.train_test_client_split(31)
    with pytest.raises(ValueError, match="leave none"):
        clients.train_test_client_split(40)


def test_sampling_depends_only_on_the_round_and_is_even():
    forwards = [numbered(20).sample(number, 5) for number in range(2000)]
    clients = ClientData(map(str, reversed(range(20))), records_of)
    assert [clients.sample(number, 5) for number in range(1999, -1, -1)] == forwards[::-1]
    assert all(len(set(chosen)) == 5 for chosen in forwards)
    times = Counter(client for chosen in forwards for client in chosen)
    assert 430 < min(times.values()) <= max(times.values()) < 570
    assert clients.sample(1, 5, seed=0) != clients.sample(0, 5, seed=1)
    with pytest.raises(ValueError, match="cannot sample 21 of 20"):
        clients.sample(0, 21)
