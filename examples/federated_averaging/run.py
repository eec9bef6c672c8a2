"""Divides digits among 20 clients, and runs the Flower app of app.py on them in this process.

    python examples/federated_averaging/run.py [mnist.tfrecord] --folder run

The records have `image_floats` (784 pixels from -0.5 to 0.5) and `image_class`; given none, the
program makes some up. Kill it at any moment and run it again with the same folder: the remaining
rounds have the same clients, batches and models as in a run that was never stopped.

To use Flower's own runtime instead, fill the folder with `--rounds 0`, and then:

    flwr run examples/federated_averaging --stream --run-config "folder='$PWD/run'"
"""

import argparse
import logging
import tempfile
from pathlib import Path

from app import client_app, server_app
from data import prepare
from flwr.app import Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity

import feedline as fl


class OneNode:
    """The part of Flower's `Grid` that the app uses, with no network: it calls the client."""

    def __init__(self, context):
        self.context = context
        # A message takes its sender from these, which Flower's runtime would have set.
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1

    def get_node_ids(self):
        return [2]

    def send_and_receive(self, messages):
        return [client_app(message, self.context) for message in messages]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("records", nargs="?")
    parser.add_argument("--folder", type=Path, help="keeps the clients and the checkpoint")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--clients-per-round", type=int, default=5)
    parser.add_argument("--plot", help="saves a picture of the labels per client to this file")
    arguments = parser.parse_args()
    logging.getLogger("flwr").setLevel(logging.WARNING)

    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        clients = prepare(arguments.records, folder)
        if arguments.plot:
            fl.federated.plot_labels(clients, "image_class", arguments.plot)
        config = {
            "folder": str(folder),
            "rounds": arguments.rounds,
            "clients-per-round": arguments.clients_per_round,
        }
        context = Context(1, 1, node_config={}, state=RecordDict(), run_config=config)
        server_app(OneNode(context), context)


if __name__ == "__main__":
    main()
