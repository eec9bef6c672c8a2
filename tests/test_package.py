import json

import pytest
from support.pipelines import run_python, write_shards

import feedline as fl

HEAVY = {"PIL", "cloudpickle", "fsspec", "google.protobuf", "isal", "pyarrow", "rich", "torch"}


def test_the_main_job_imports_nothing_heavy(tmp_path):
    code = """
        import json
        spec = {"id": fl.io.FixedLenFeature([], np.int64)}
        batches = iter(fl.TFRecordDataset(sys.argv[1]).parse_example(spec).shuffle(4).batch(2))
        next(batches)
        batches.save(sys.argv[2])
        print(json.dumps(list(sys.modules)))
    """
    modules = json.loads(run_python(code, *write_shards(tmp_path, [5]), tmp_path / "state"))
    assert not (HEAVY | {"tensorflow", "jax", "feedline.values.inference"}) & set(modules)


@pytest.mark.parametrize("module", [fl, fl.io], ids=lambda module: module.__name__)
def test_every_listed_name_is_there(module):
    assert all(hasattr(module, name) for name in dir(module) if name not in ("jax", "torch"))
    with pytest.raises(AttributeError, match="nonsense"):
        _ = module.nonsense
