import json
import os
import subprocess
import sys

from support.records import written

PROGRAM = """
import json, sys
import torch.distributed as dist
import feedline as fl
from feedline.io.records import TFRecordFormat

folder, rank = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
scanned, scan = [], TFRecordFormat.scan
TFRecordFormat.scan = lambda self, file, *rest: scanned.append(file.path) or scan(self, file, *rest)
dataset = fl.TFRecordDataset(f"{folder}/part-*")
print(json.dumps([len(dataset), dataset[43].decode(), scanned]))
dist.barrier()
dist.destroy_process_group()
"""


def test_ranks_that_share_no_folder_scan_each_file_once(tmp_path):
    paths = [written(tmp_path / f"part-{n}", [b"%d" % n * k for k in range(10)]) for n in range(8)]
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM, str(tmp_path), str(rank)],
            env=os.environ
            | {"FEEDLINE_CACHE_DIR": f"{tmp_path}/{rank}", "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    first, second = (json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks)
    assert first[:2] == second[:2] == [80, "444"]
    assert sorted(first[2] + second[2]) == list(map(str, paths))
