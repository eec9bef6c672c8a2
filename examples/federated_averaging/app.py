"""A Flower app: federated averaging of a linear classifier of digits. See run.py to start it."""

import time
import zlib
from itertools import islice
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from google.protobuf.any_pb2 import Any

import feedline as fl
from feedline.federated import ClientData, ClientStore, DataSpec, make_selector

FEATURES = {
    "image_floats": fl.io.FixedLenFeature([784], np.float32),
    "image_class": fl.io.FixedLenFeature([], np.int64),
}
STEPS = 5
LEARNING_RATE = 0.1

# The one place that says which examples a client uses, and how they are prepared.
TRAINING_DATA = DataSpec(
    make_selector("app:/digits", split="train"),
    lambda records: records.shuffle(1000, seed=0).repeat().batch(16).parse_example(FEATURES),
)

client_app = ClientApp()
server_app = ServerApp()


def inputs(batch):
    """Pixels from 0 to 1, and a last column of ones for the bias."""
    return np.pad(batch["image_floats"] + 0.5, [(0, 0), (0, 1)], constant_values=1)


@client_app.train()
def train(message, context):
    """Takes a few steps, going on in the client's data where its last round stopped."""
    task = message.content["task"]
    clients = ClientData.from_sqlite(Path(context.run_config["folder"], "clients.sqlite"))
    store = ClientStore({"digits": clients}, task["client"])
    batches = TRAINING_DATA.resumed(Any.FromString(task["token"])).run(store)

    (weights,) = message.content["model"].to_numpy_ndarrays()
    checksum = 0
    for batch in islice(batches, STEPS):
        x, labels = inputs(batch), batch["image_class"]
        logits = x @ weights
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]
        weights = weights - LEARNING_RATE * x.T @ errors / len(x)
        checksum = zlib.crc32(x, checksum)

    token = batches.resumption_token().SerializeToString()
    reply = {
        "model": ArrayRecord([weights]),
        "metrics": MetricRecord({"num-examples": clients.num_examples(task["client"])}),
        "task": ConfigRecord({"client": task["client"], "token": token, "batches": checksum}),
    }
    return Message(RecordDict(reply), reply_to=message)


def train_round(grid, weights, tokens):
    """The replies of the clients in `tokens`, in a fixed order so that their sum is the same."""
    while not (nodes := sorted(grid.get_node_ids())):
        time.sleep(1)
    messages = []
    for number, (client, token) in enumerate(tokens.items()):
        task = ConfigRecord({"client": client, "token": token})
        content = RecordDict({"model": ArrayRecord([weights]), "task": task})
        messages.append(Message(content, nodes[number % len(nodes)], "train"))
    replies = list(grid.send_and_receive(messages))
    for reply in replies:
        if reply.has_error():
            raise RuntimeError(f"a client failed: {reply.error.reason}")
    return sorted(replies, key=lambda reply: reply.content["task"]["client"])


def load(path):
    """The last round that was finished, the model, and each client's resumption token."""
    if not path.exists():
        return 0, np.zeros((785, 10), np.float32), {}
    with np.load(path) as saved:
        tokens = {name[6:]: saved[name].tobytes() for name in saved if name.startswith("token/")}
        return int(saved["round"]), saved["weights"], tokens


def save(path, number, weights, tokens):
    arrays = {f"token/{client}": np.frombuffer(token, np.uint8) for client, token in tokens.items()}
    pending = path.with_suffix(".pending.npz")
    np.savez(pending, round=number, weights=weights, **arrays)
    pending.replace(path)


@server_app.main()
def main(grid, context):
    config, folder = context.run_config, Path(context.run_config["folder"])
    clients = ClientData.from_sqlite(folder / "clients.sqlite")
    held_out = fl.TFRecordDataset(folder / "test.tfrecord").batch(1000).parse_example(FEATURES)
    print(f"each client will give {TRAINING_DATA.type_signature}")

    finished, weights, tokens = load(folder / "checkpoint.npz")
    for number in range(finished + 1, config["rounds"] + 1):
        chosen = clients.sample(number, config["clients-per-round"])
        replies = train_round(grid, weights, {client: tokens.get(client, b"") for client in chosen})
        (weights,) = FedAvg().aggregate_train(number, replies)[0].to_numpy_ndarrays()
        tasks = [reply.content["task"] for reply in replies]
        tokens |= {task["client"]: task["token"] for task in tasks}

        hits = [(inputs(batch) @ weights).argmax(1) == batch["image_class"] for batch in held_out]
        batches = sum(task["batches"] for task in tasks) % 2**32
        print(
            f"round {number}: clients {' '.join(chosen)}, batches {batches:08x}, "
            f"accuracy {np.concatenate(hits).mean():.3f}, model {zlib.crc32(weights):08x}",
            flush=True,
        )
        save(folder / "checkpoint.npz", number, weights, tokens)
