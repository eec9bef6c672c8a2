"""Reads through Ray while an actor and then a node are killed. Run it with loopback alone."""

import os
import signal

import numpy as np

import feedline as fl

os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_health_check_period_ms="500")


def where(number):
    import ray

    node = ray.get_runtime_context().get_node_id() if ray.is_initialized() else ""
    return {"n": number, "large": np.full(20_000, number), "pid": os.getpid(), "node": node}


def build(**workers):
    examples = fl.Dataset.range(1500).shuffle(64, seed=0).map(where).filter(lambda e: e["n"] % 3)
    return iter(examples.lanes(4).distribute(8, 0, 1).prefetch(2, **workers))


def main():
    expected = [batch["n"].tolist() for batch in build()]
    import ray
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 200 << 20, "num_gpus": 0}
    cluster = Cluster(True, head_node_args={"num_cpus": 2, "include_dashboard": False, **small})
    try:
        second = cluster.add_node(num_cpus=2, **small)
        ray.init(cluster.address)
        found, nodes, pids = [], set(), set()
        with build(workers=2, executor="ray") as batches:
            for step, batch in enumerate(batches):
                assert (batch["large"][:, -1] == batch["n"]).all()
                found.append(batch["n"].tolist())
                nodes.update(batch["node"])
                pids.update(batch["pid"].tolist())
                if step == 10:
                    os.kill(batch["pid"][0], signal.SIGKILL)
                if step == 60:
                    assert second.node_id.encode() in set(batch["node"])
                    cluster.remove_node(second, allow_graceful=False)
                    state = batches.state_dict()
        assert found == expected
        assert (len(nodes), len(pids)) == (2, 6)
        resumed = build()
        resumed.load_state_dict(state)
        assert [batch["n"].tolist() for batch in resumed] == expected[61:]
    finally:
        ray.shutdown()
        cluster.shutdown()
    print("all alike")


if __name__ == "__main__":
    main()
