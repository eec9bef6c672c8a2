"""`tensorflow.core.example`, the modules from which older code imports `tf.train`'s messages."""

from types import ModuleType

from feedline import train

__path__: list[str] = []
_MESSAGES = {
    "example_pb2": ["Example", "SequenceExample"],
    "feature_pb2": [
        *("BytesList", "Feature", "FeatureList", "FeatureLists", "Features", "FloatList"),
        "Int64List",
    ],
}


def __getattr__(name: str) -> ModuleType:
    if name not in _MESSAGES:
        raise AttributeError(f"feedline does not have tensorflow.core.example.{name}")
    module = globals()[name] = ModuleType(f"{__name__}.{name}")
    vars(module).update({each: getattr(train, each) for each in _MESSAGES[name]}, __file__=__file__)
    return module
