from itertools import islice

import numpy as np
import pytest
from google.protobuf import any_pb2, wrappers_pb2
from support.federated import KEY, keys, mixed_rows, record, write_database
from support.records import written

import feedline as fl
from feedline.federated import (
    ClientData,
    ClientStore,
    DataSpec,
    ExampleSelector,
    ExampleStore,
    FolderStore,
    UnknownCollectionError,
    make_selector,
)


def example(n):
    return record(n, score=n / 10, word="odd" if n % 2 else "even", tags=list(range(n % 3)))


@pytest.fixture
def root(tmp_path):
    written(tmp_path / "secret.tfrecord", [record(666)])
    root = tmp_path / "store"
    written(root / "x.tfrecord", map(example, range(10)))
    written(root / "y", map(example, range(10)))
    written(root / "mail/train-00000-of-00002", [record(1)])
    written(root / "mail/train-00001-of-00002", [record(2)])
    written(root / "mail/test/part", [record(3)])
    (root / "mail/.DS_Store").write_bytes(b"no records")
    return root


def select(root, uri, **criteria):
    return keys(FolderStore(root, app="org.keys").select(make_selector(uri, **criteria)))


@pytest.mark.parametrize(
    "uri",
    ["app:/x", "app:///x", "app://x", "app:/x/", "app:/%78", "app://org.keys/x", "simulation:/x"],
)
def test_spellings_of_one_collection(root, uri):
    assert select(root, uri) == list(range(10))


def test_folders_shards_and_splits(root):
    assert select(root, "app:/mail") == [3, 1, 2]
    assert select(root, "app:/mail", split="train") == select(root, "app:/mail/train") == [1, 2]
    assert select(root, "app:/mail", split="test") == [3]
    with pytest.raises(UnknownCollectionError, match=r"no split 'dev' .*it has 'test', 'train'"):
        select(root, "app:/mail", split="dev")
    with pytest.raises(UnknownCollectionError, match="no collection 'z'; it has 'mail', 'x', 'y'"):
        select(root, "app:/z")


@pytest.mark.parametrize(
    "uri",
    [
        *("app:/../secret", "app://../secret", "app:/mail/../../secret", "app:/%2e%2e/secret"),
        *("app:/..%2Fsecret", "app:/..\\secret", "app:///{outside}", "app:/x%00", "app:/./x"),
        *("file://{outside}", "{outside}", "app:x", "x", "", "app:/x?y", "app:/x#y", "app:/x\n"),
    ],
)
def test_uris_that_are_not_plain_names_are_refused(root, uri):
    selector = ExampleSelector(collection_uri=uri.format(outside=root.parent / "secret.tfrecord"))
    with pytest.raises(ValueError, match="collection URI"):
        FolderStore(root).select(selector)


def test_a_split_cannot_leave_the_store(root):
    with pytest.raises(ValueError, match="not a plain name"):
        select(root, "app:/mail", split="../../secret")


@pytest.mark.parametrize("name", ["*", "[xy]", "%3F", "**", "x@1", "%252e%252e/secret", "", "~"])
def test_names_are_never_patterns(root, name):
    with pytest.raises(UnknownCollectionError):
        select(root, f"app:/{name}")


def test_a_file_may_have_wildcards_in_its_name(root):
    written(root / "[xy]*", [record(7)])
    assert select(root, "app:/[xy]*") == [7]


def test_links_are_followed_only_inside_the_store(root):
    (root / "alias").symlink_to(root / "y")
    (root / "mail/again").symlink_to(root / "mail")
    assert select(root, "app:/alias") == list(range(10))
    assert sorted(select(root, "app:/mail")) == [1, 2, 3]
    (root / "up").symlink_to(root.parent)
    (root / "mail/test/more").symlink_to(root.parent / "secret.tfrecord")
    for uri in "app:/up", "app:/up/secret", "app:/mail", "app:/mail/test/more":
        with pytest.raises(UnknownCollectionError, match="leads out of the store"):
            select(root, uri)


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ({"limit": 3}, [0, 1, 2]),
        ({"limit": 0}, []),
        ({"where": [("key", ">=", 3), ("key", "<", 5.5)]}, [3, 4, 5]),
        ({"where": [("score", "==", 0.1)]}, [1]),
        ({"where": [("score", "<=", 0.3)]}, [0, 1, 2, 3]),
        ({"where": [("word", "==", "odd")], "limit": 2}, [1, 3]),
        ({"where": [("word", ">", b"f"), ("key", "not in", {1, 3})]}, [5, 7, 9]),
        ({"where": [("key", "in", np.array([8, 2]))]}, [2, 8]),
        ({"where": [("key", "in", [])]}, []),
        ({"where": [("tags", "==", 1)]}, [2, 5, 8]),
        ({"where": [("tags", "!=", 1)]}, [1, 4, 7]),
        ({"where": [("absent", "!=", 1)]}, []),
    ],
)
def test_criteria(root, criteria, expected):
    sent = make_selector("app:/x", **criteria).SerializeToString()
    assert keys(FolderStore(root).select(ExampleSelector.FromString(sent))) == expected


def test_bad_criteria(root):
    for where in [lambda x: True], [("key", "==", len)], [("key", "in", 3)], ("key", "==", 3):
        with pytest.raises(TypeError):
            make_selector("app:/x", where=where)
    with pytest.raises(ValueError, match="an operator must be one of"):
        make_selector("app:/x", where=[("key", "=~", 3)])
    with pytest.raises(fl.ParseError, match="'word' holds strings"):
        select(root, "app:/x", where=[("word", "==", 3)])

    selector = make_selector("app:/x", limit=3)
    selector.criteria.value += b"\x78\x01"
    with pytest.raises(ValueError, match="fields that this release does not know"):
        FolderStore(root).select(selector)
    selector.criteria.Pack(wrappers_pb2.StringValue(value="key < 3"))
    with pytest.raises(ValueError, match="StringValue"):
        FolderStore(root).select(selector)


class Counting(ExampleStore):
    def __init__(self, first=0):
        self.first = first

    def collection(self, name, split):
        return fl.Dataset.from_generator(lambda: map(example, range(self.first, 10)))


@pytest.fixture(params=["folder", "client", "own"])
def store(request, root):
    if request.param == "client":
        rows = [("train", client, example(n)) for n in range(10) for client in "ab"]
        return ClientStore({"x": ClientData.from_sqlite(write_database(root / "db", rows))}, "a")
    return FolderStore(root) if request.param == "folder" else Counting()


def test_each_round_goes_on_after_the_last(store):
    spec, rounds = DataSpec(make_selector("app:/x", limit=3, where=[("key", "!=", 4)])), []
    for _ in range(5):
        records = spec.run(store)
        rounds.append(keys(islice(records, 3)))
        expected = store.token_after(spec.example_selector_proto)
        assert records.resumption_token().SerializeToString() == expected.SerializeToString()
        spec = spec.resumed(records.resumption_token())
    assert rounds == [[0, 1, 2], [3, 5, 6], [7, 8, 9], [], []]
    assert keys(spec.resumed(None).run(store)) == [0, 1, 2]


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_round_that_stops_midway_is_continued_exactly(store, steps):
    def batches(steps):
        prepare = lambda ds: ds.shuffle(4, seed=0).batch(2).parse_example(KEY).prefetch(2)  # noqa: E731
        spec, found = DataSpec(make_selector("app:/x", limit=7), prepare), []
        for _ in range(8):
            with spec.run(store) as run:
                found += [batch["key"].tolist() for batch in islice(run, steps)]
            sent = run.resumption_token().SerializeToString()
            spec = spec.resumed(any_pb2.Any.FromString(sent))
        return found

    assert batches(steps) == batches(None)
    assert sorted(np.concatenate(batches(steps))) == list(range(10))


def test_the_epoch_varies_a_shuffle(store):
    spec = DataSpec(make_selector("app:/x"), lambda ds: ds.shuffle(10, seed=0))
    assert keys(spec.run(store, 1)) == keys(spec.run(store, 1)) != keys(spec.run(store, 2))


@pytest.mark.parametrize("taken", [1, 3])
def test_a_token_fits_nothing_else(root, taken):
    store, spec = FolderStore(root), DataSpec(make_selector("app:/x", limit=3))
    records = spec.run(store)
    list(islice(records, taken))
    token = records.resumption_token()

    def resume(uri="app:///x", limit=3, **criteria):
        spec = DataSpec(make_selector(uri, limit=limit, **criteria)).resumed(token)
        return keys(spec.run(FolderStore(root)))

    root = root.rename(root.with_name("moved"))
    assert resume()[0] == taken
    with pytest.raises(fl.CheckpointError, match="of the collection 'x'"):
        resume("app:/y")
    for other in {"limit": 4}, {"where": [("key", ">", 0)]}:
        with pytest.raises(fl.CheckpointError, match="other criteria"):
            resume(**other)
    written(root / "x.tfrecord", map(example, range(1, 11)))
    with pytest.raises(fl.CheckpointError, match="other data"):
        resume()
    token.value = token.value[:-3]
    with pytest.raises(fl.CheckpointError, match="damaged"):
        resume()


@pytest.mark.parametrize("taken", [1, 3])
def test_a_token_sees_changes_that_no_fingerprint_shows(taken):
    spec = DataSpec(make_selector("app:/x", limit=3))
    records = spec.run(Counting())
    list(islice(records, taken))
    with pytest.raises(fl.CheckpointError, match="other data"):
        spec.resumed(records.resumption_token()).run(Counting(first=1))


def test_a_round_gets_the_records_added_since_the_last(tmp_path):
    (tmp_path / "mail").mkdir()
    spec, rounds = DataSpec(make_selector("app:/mail")), []
    for name, numbers in [("a", range(2)), ("a", range(3)), ("b", range(3, 5)), ("c", [])]:
        written(tmp_path / "mail" / name, map(record, numbers))
        run = spec.run(FolderStore(tmp_path))
        rounds.append(keys(run))
        if name == "b":
            written(tmp_path / "mail" / "b-late", [record(5)])
        spec = spec.resumed(run.resumption_token())
    assert rounds == [[0, 1], [2], [3, 4], [5]]


def test_rounds_go_on_past_damage_that_they_ignore(root):
    records = [*map(record, range(3)), b"\xff", *map(record, range(3, 10))]
    written(root / "y", records)
    (root / "y").write_bytes((root / "y").read_bytes().replace(record(6), record(7)))
    selector = make_selector("app:/y", limit=2, where=[("key", ">", 0)])
    spec, rounds = DataSpec(selector, lambda ds: ds.ignore_errors()), []
    for _ in range(5):
        run = spec.run(FolderStore(root))
        rounds.append(keys(run))
        spec = spec.resumed(run.resumption_token())
    assert rounds == [[1, 2], [3, 4], [5, 7], [8, 9], []]


def test_one_client_of_a_simulation(tmp_path):
    rows = [*mixed_rows(15), ("train", "d", record(99))]
    collections = {"digits": ClientData.from_sqlite(write_database(tmp_path / "db", rows))}
    a, b, d = (ClientStore(collections, client) for client in "abd")
    assert keys(a.select(make_selector("app:/digits"))) == [0, 3, 6, 9, 12]
    assert keys(b.select(make_selector("app:/digits", split="test"))) == [10]
    assert keys(d.select(make_selector("app:/digits", split="test"))) == []
    with pytest.raises(UnknownCollectionError, match="it has 'digits'"):
        a.select(make_selector("app:/words"))
    with pytest.raises(UnknownCollectionError, match="it has 'test', 'train'"):
        a.select(make_selector("app:/digits", split="dev"))
    with pytest.raises(ValueError, match="no client 'e'"):
        ClientStore(collections, "e").select(make_selector("app:/digits"))
    selector = make_selector("app:/digits", limit=1)
    selector.resumption_token.CopyFrom(a.token_after(selector))
    with pytest.raises(fl.CheckpointError, match="other data"):
        b.select(selector)


def test_a_collection_must_hold_records():
    store = ClientStore({"x": ClientData(["a"], lambda _: fl.Dataset.range(3))}, "a")
    with pytest.raises(fl.SpecError, match="not serialized records"):
        DataSpec(make_selector("app:/x")).dataset(store)
