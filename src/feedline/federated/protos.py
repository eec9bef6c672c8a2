"""The selector message, and the messages that feedline packs into its two `Any` fields."""

from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError, Message

from feedline.io.messages import Field, build_messages, class_of, unknown_fields


def _build_selector() -> Any:
    """Unlike feedline's other messages, this one is in the default pool, under a name of its own.

    Only there do its fields take the `any_pb2.Any` that users have.
    """
    file = descriptor_pb2.FileDescriptorProto(
        name="feedline/federated/example_selector.proto",
        package="feedline.federated",
        syntax="proto3",
        dependency=[any_pb2.DESCRIPTOR.name],
    )
    fields = file.message_type.add(name="ExampleSelector").field
    packed: Any = {"type": "TYPE_MESSAGE", "type_name": ".google.protobuf.Any"}
    fields.add(name="criteria", number=1, label="LABEL_OPTIONAL", **packed)
    fields.add(name="collection_uri", number=2, label="LABEL_OPTIONAL", type="TYPE_STRING")
    fields.add(name="resumption_token", number=3, label="LABEL_OPTIONAL", **packed)
    pool: Any = descriptor_pool.Default()
    pool.AddSerializedFile(file.SerializeToString())
    made = class_of(pool.FindMessageTypeByName("feedline.federated.ExampleSelector"))
    made.__module__ = "feedline.federated"
    return made


ExampleSelector: Any = _build_selector()
"""The protobuf message that names a collection, criteria and a resumption token."""

_MESSAGES = build_messages(
    "feedline.federated.v1",
    {
        "Criteria": [
            Field("split", 1, "string"),
            Field("limit", 2, "uint64", oneof="bound"),
            Field("where", 3, "Comparison", repeated=True),
        ],
        "Comparison": [
            Field("feature", 1, "string"),
            Field("operator", 2, "string"),
            Field("ints", 3, "int64", repeated=True),
            Field("floats", 4, "double", repeated=True),
            Field("strings", 5, "bytes", repeated=True),
        ],
        "Position": [
            Field("collection", 1, "string"),
            Field("criteria_digest", 2, "bytes"),
            Field("records", 3, "uint64"),
            Field("records_crc", 4, "fixed32"),
            Field("shortcut", 5, "Shortcut"),
        ],
        "Shortcut": [
            Field("state", 1, "bytes"),
            Field("first_crc", 2, "fixed32"),
            Field("last_crc", 3, "fixed32"),
            Field("files", 4, "uint64"),
            Field("earlier_digest", 5, "bytes"),
            Field("whole_digest", 6, "bytes"),
        ],
        "StoppedRound": [
            Field("selector", 1, "bytes"),
            Field("state", 2, "bytes"),
            Field("records_crc", 3, "fixed32"),
            Field("had_errors", 4, "bool"),
        ],
        "CutRound": [
            Field("selector", 1, "bytes"),
            Field("selector_after", 2, "bytes"),
            Field("records", 3, "uint64"),
            Field("data_digest", 4, "bytes"),
            Field("cuts", 5, "Cut", repeated=True),
        ],
        "Cut": [
            Field("stages", 1, "string"),
            Field("state", 2, "bytes"),
            Field("passed", 3, "uint64"),
            Field("pass_length", 4, "uint64"),
            Field("seeds", 5, "uint64", repeated=True),
            Field("epochs", 6, "uint64", repeated=True),
        ],
    },
    module=__name__,
)
Criteria = _MESSAGES["Criteria"]
Comparison = _MESSAGES["Comparison"]
Position = _MESSAGES["Position"]
Shortcut = _MESSAGES["Shortcut"]
StoppedRound = _MESSAGES["StoppedRound"]
CutRound = _MESSAGES["CutRound"]


def require_selector(name: str, value: Any) -> None:
    if not isinstance(value, ExampleSelector):
        kind = type(value)
        raise TypeError(
            f"{name} must be a feedline.federated.ExampleSelector, not "
            f"{kind.__module__}.{kind.__qualname__}"
        )


def is_set(packed: any_pb2.Any) -> bool:
    return bool(packed.type_url or packed.value)


def pack(message: Any) -> any_pb2.Any:
    packed = any_pb2.Any()
    packed.Pack(message, deterministic=True)
    return packed


def unpack(packed: any_pb2.Any, kind: Any) -> Any:
    """ValueError unless all of it is understood: a field that was ignored could change the data."""
    name = kind.DESCRIPTOR.full_name
    if packed.TypeName() != name:
        raise ValueError(f"its type is {packed.type_url!r}, and this store reads {name}")
    try:
        message = kind.FromString(packed.value)
    except (DecodeError, UnicodeDecodeError):
        raise ValueError("it is damaged") from None
    if _has_unknown_fields(message):
        raise ValueError("it has fields that this release does not know")
    return message


def _has_unknown_fields(message: Any) -> bool:
    parts: list[Any] = []
    for field, value in message.ListFields():
        if field.message_type is not None:
            parts += [value] if isinstance(value, Message) else value
    return len(unknown_fields(message)) > 0 or any(map(_has_unknown_fields, parts))


def with_token(selector: Any, token: any_pb2.Any | None) -> Any:
    """A copy of the selector with another resumption token, or with none."""
    copy = ExampleSelector()
    copy.CopyFrom(selector)
    copy.ClearField("resumption_token")
    if token is not None:
        copy.resumption_token.CopyFrom(token)
    return copy
