"""What release 0.1.0 stored of a model with tables. Run by that release, this file remakes it."""

import io
import tarfile
import tempfile
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import state_dict as states

import feedline as fl

ARCHIVE = Path(__file__).parent / "fixtures" / "model-version-1.tar.xz"

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")
needs_pieces = pytest.mark.skipif(torch.__version__ < "2.6", reason="it needs a newer planner")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        tables = fl.tables
        self.ids = fl.torch.Embedding(
            2, optimizer=tables.Adam(0.1), admission=tables.BloomAdmission(2, 10)
        )
        self.words = fl.torch.EmbeddingBag(2, key_dtype=bytes, admission=tables.CountAdmission(2))
        self.head = torch.nn.Linear(2, 1, bias=False)
        torch.nn.init.ones_(self.head.weight)


def started():
    model = Model()
    return model, torch.optim.Adam(model.parameters(), 0.1)


def train(model, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        rows = model.ids([step, step + 1, 7]) + model.words([[b"a", b"%d" % (step // 2)]])
        model.head(rows).sub(1).square().sum().backward()
        optimizer.step()
    exports = model.ids.table.export(), model.words.table.export()
    found = [[each.keys.tolist(), each.counts.tolist()] for each in exports]
    return found, torch.cat([*(torch.from_numpy(e.rows) for e in exports), model.head.weight.data])


def write_fixture(folder):
    model, optimizer = started()
    train(model, optimizer, range(3))
    torch.save([model.state_dict(), optimizer.state_dict()], folder / "states.pt")
    state = {"model": model, "adam": states.get_optimizer_state_dict(model, optimizer)}
    dcp.save(state, checkpoint_id=folder / "distributed")
    torch.save(train(model, optimizer, range(3, 6)), folder / "end.pt")
    with tarfile.open(ARCHIVE, "w:xz", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(each for each in folder.rglob("*") if each.is_file()):
            entry = tarfile.TarInfo(str(path.relative_to(folder)))
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))


@pytest.fixture
def stored(tmp_path):
    (tmp_path / "distributed").mkdir()
    with tarfile.open(ARCHIVE) as archive:
        for entry in archive:
            (tmp_path / entry.name).write_bytes(archive.extractfile(entry).read())
    return tmp_path


def assert_goes_on(model, optimizer, stored):
    (found, rows), (expected, expected_rows) = (
        train(model, optimizer, range(3, 6)),
        torch.load(stored / "end.pt"),
    )
    assert found == expected
    torch.testing.assert_close(rows, expected_rows)


def test_state_dicts(stored):
    (model, optimizer), saved = started(), torch.load(stored / "states.pt")
    model.load_state_dict(saved[0])
    optimizer.load_state_dict(saved[1])
    shapes = [
        {name: each.shape for name, each in s.items()} for s in (model.state_dict(), saved[0])
    ]
    assert shapes[0] == shapes[1]
    assert_goes_on(model, optimizer, stored)


@needs_pieces
@pytest.mark.parametrize("is_stateful", [True, False])
def test_a_distributed_checkpoint(stored, is_stateful):
    model, optimizer = started()
    weights, moments = states.get_state_dict(model, optimizer)
    state = {"model": model if is_stateful else weights, "adam": moments}
    dcp.load(state, checkpoint_id=stored / "distributed")
    if not is_stateful:
        states.set_model_state_dict(model, state["model"])
    states.set_optimizer_state_dict(model, optimizer, state["adam"])
    assert_goes_on(model, optimizer, stored)


@needs_pieces
def test_a_distributed_checkpoint_that_kept_one_shard_of_two_is_refused(stored):
    state = torch.load(stored / "states.pt")[0]
    header = bytes(state["ids.table.header"].tolist()).replace(b"[0, 1]", b"[0, 2]")
    state["ids.table.header"] = torch.tensor(list(header), dtype=torch.uint8)
    dcp.save({"model": state}, checkpoint_id=stored / "shard")
    with pytest.raises(fl.CheckpointError, match="only parts of a table of 2 shards"):
        dcp.load({"model": Model()}, checkpoint_id=stored / "shard")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_fixture(Path(folder))
