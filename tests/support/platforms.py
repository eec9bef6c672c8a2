"""What some of the tested Pythons lack."""

import importlib.util
import sysconfig

import pytest
from google.protobuf.internal import api_implementation

HAS_NO_GIL = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
HAS_SIMPLEJPEG = importlib.util.find_spec("simplejpeg") is not None

needs_simplejpeg = pytest.mark.skipif(not HAS_SIMPLEJPEG, reason="needs libjpeg-turbo's warnings")
needs_native_protobuf = pytest.mark.skipif(
    api_implementation.Type() == "python", reason="this parser merges unlike protobuf's others"
)
needs_system_malloc = pytest.mark.skipif(
    HAS_NO_GIL, reason="mimalloc keeps freed memory for longer"
)
