import matplotlib
import numpy as np
from support.federated import record

import feedline as fl
from feedline.federated import ClientData, plot_labels

AWKWARD = ["$\\nocommand{$", "$x^2$", "<b>&", "_hidden", "two\nlines"]


def records(labels):
    return fl.Dataset.from_tensor_slices(np.array([record(0, label=x) for x in labels], object))


def test_the_picture_shows_the_counts_and_keeps_text_plain(tmp_path):
    clients = ClientData(AWKWARD, lambda client: records([client, client, "$x^2$"]))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure = plot_labels(clients, "label", tmp_path / "labels.svg")
    expected = 2 * np.eye(5)
    expected[1] += 1
    assert (figure.axes[0].images[0].get_array() == expected).all()
    picture = (tmp_path / "labels.svg").read_text()
    for text in "$\\nocommand{$", "$x^2$", "&lt;b&gt;&amp;", "_hidden", "two\\nlines":
        assert picture.count(f">{text}</text>") == 2


def test_many_clients_are_sampled_and_labels_named(tmp_path):
    clients = ClientData(map(str, range(5000)), lambda client: records([int(client) % 2]))
    axes = plot_labels(clients, "label", tmp_path / "labels.png", names=["cat", "dog"]).axes[0]
    assert axes.get_xlabel() == "client (100 of 5,000)"
    assert [text.get_text() for text in axes.get_yticklabels()] == ["cat", "dog"]
    assert (tmp_path / "labels.png").read_bytes().startswith(b"\x89PNG")
