"""OpenMP's binding and BLAS's threads, beside the pool."""

import ctypes.util
import os

import pytest
from support.clock import CLOCK
from support.pipelines import run_python
from support.platforms import HAS_NO_GIL
from threadpoolctl import ThreadpoolController

import feedline as fl


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs GCC's OpenMP")
def test_openmp_binds_no_thread_or_worker_of_a_pipeline(monkeypatch):
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    code = """
        import ctypes, os, threading
        def bind():
            ctypes.CDLL("libgomp.so.1")  # As importing PyTorch does.
            assert len(os.sched_getaffinity(0)) == 1
        def where(_):
            return len(os.sched_getaffinity(0))
        def meet(x, together=threading.Barrier(3)):
            together.wait()  # At most one of the three is the reader's thread.
            return where(x)
        bind()
        print(fl.machine.cores.cores(), max(fl.Dataset.range(3).map(meet, 3)))
        print(min(fl.Dataset.range(3).map(where, executor="process")))
    """
    cpus = len(os.sched_getaffinity(0))
    found = list(map(int, run_python(code).split()))
    assert found == [fl.machine.cores.cores(), cpus, cpus]


def test_blas_has_one_thread_only_while_calls_run_side_by_side(made_up_time):
    blas = ThreadpoolController().select(threading_layer="pthreads")
    if not blas.lib_controllers:
        pytest.skip("this NumPy has no OpenBLAS")

    def threads(_):
        CLOCK.spend(0.01)
        return max(library.get_num_threads() for library in blas.lib_controllers)

    with blas.limit(limits=2):
        parallel = fl.Dataset.range(20).map(threads, 2)
        list(parallel)  # The libraries are looked for once there has been some work.
        assert set(parallel) == {1}
        assert threads(None) == 2
        assert set(fl.Dataset.range(9).map(threads).prefetch()) == {2}


def test_looking_for_blas_cannot_deadlock_with_loading_an_extension():
    code = """
        import ctypes, threading
        from feedline.machine import blas
        def look():
            for _ in range(100):
                blas._limit.find_libraries()
        sys.setswitchinterval(1e-5)
        looking = threading.Thread(target=look)
        looking.start()
        import _ctypes, glob, os, sysconfig
        extensions = glob.glob(os.path.join(sysconfig.get_config_var("DESTSHARED"), "_c*.so"))
        while looking.is_alive():
            for path in extensions:
                _ctypes.dlclose(ctypes.CDLL(path)._handle)
        print("done")
    """
    assert run_python(code) == "done\n"


@pytest.mark.skipif(not HAS_NO_GIL, reason="there is a GIL")
def test_nothing_turns_the_gil_on(tmp_path):
    code = """
        image = np.zeros((8, 8, 3), np.uint8)
        fl.build(sys.argv[1], {"image": fl.features.Image()}, {"train": [{"image": image}]})
        list(fl.load(sys.argv[1], split="train"))
        fl.io.decode_jpeg(fl.io.encode_jpeg(image, progressive=True))
        fl.train.Example(), fl.tables.EmbeddingTable(2).lookup([1])
        iter(fl.Dataset.range(1)).state_dict()
        print(sys._is_gil_enabled())
    """
    assert run_python(code, tmp_path) == "False\n"
