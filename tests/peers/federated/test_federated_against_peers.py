import federated_language
import numpy as np
import tensorflow as tf
from support.federated import KEY, mixed_rows, write_database

import feedline as fl
from feedline import federated


def test_tffs_query_reads_a_written_file(tmp_path):
    clients = federated.ClientData.from_sqlite(write_database(tmp_path / "db", mixed_rows()))
    clients.to_sqlite(tmp_path / "copy")
    for client in clients.client_ids:
        query = (
            "SELECT serialized_example_proto FROM examples "
            f"WHERE client_id = '{client}' and split_name = 'train'"
        )
        theirs = tf.data.experimental.SqlDataset("sqlite", str(tmp_path / "copy"), query, tf.string)
        assert list(theirs.as_numpy_iterator()) == list(clients.split("train").dataset(client))


def test_a_nest_of_specs_prints_as_in_federated_language():
    selector = federated.make_selector("app:/x")
    batches = federated.DataSpec(selector, lambda ds: ds.batch(4).parse_example(KEY))
    ours = federated.type_signature_of({"z": batches, "a": [federated.DataSpec(selector)]})
    sequence, tensor = federated_language.SequenceType, federated_language.TensorType
    theirs = federated_language.StructType(
        [("z", sequence([("key", tensor(np.int64, [None]))])), ("a", [sequence(np.str_)])]
    )
    assert federated.format_spec(ours) == str(theirs)
    assert isinstance(ours["z"], fl.DatasetSpec)
