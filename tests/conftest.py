import os
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.clock import CLOCK

# The peers and cloud clients call out by default.
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    FLWR_TELEMETRY_ENABLED="0",
    HF_HUB_OFFLINE="1",
    TF_CPP_MIN_LOG_LEVEL="2",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    folder = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the corpus of real files is not beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("FEEDLINE_CACHE_DIR", raising=False)
        yield


@pytest.fixture
def made_up_time(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", CLOCK.now)
    monkeypatch.setattr(time, "thread_time", lambda: 0.0)
