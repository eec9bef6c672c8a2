"""Protobuf message classes, built from a description with no generated code.

Generated code is tied to a version of protobuf, and registers its names where TensorFlow does.
These classes work with any version and keep their names in a pool of their own.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Field(NamedTuple):
    """One field of a proto3 message."""

    name: str
    number: int
    type: str
    """A scalar type such as "int64", or the name of a message or an enum of the same schema."""
    repeated: bool = False
    oneof: str | None = None
    key: str | None = None
    """The scalar type of the keys, if the field is a map to `type`."""


def build_messages(
    package: str,
    messages: Mapping[str, Sequence[Field]],
    enums: Mapping[str, Mapping[str, int]] | None = None,
    *,
    module: str,
) -> dict[str, Any]:
    """The class of each message. A nested one is named "Outer.Inner", and follows "Outer".

    Pickle will look for the classes in `module`. Each call makes new classes, so cache the result.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool

    enums = enums or {}
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", package=package, syntax="proto3")
    for name, values in enums.items():
        enum = file.enum_type.add(name=name)
        for value, number in values.items():
            enum.value.add(name=value, number=number)

    def add_field(message: Any, field: Field) -> None:
        added = message.field.add(name=field.name, number=field.number)
        added.label = added.LABEL_REPEATED if field.repeated else added.LABEL_OPTIONAL
        if field.type.islower():
            added.type = getattr(added, f"TYPE_{field.type.upper()}")
        else:
            added.type = added.TYPE_ENUM if field.type in enums else added.TYPE_MESSAGE
            added.type_name = f".{package}.{field.type}"
        if field.oneof:
            if field.oneof not in [oneof.name for oneof in message.oneof_decl]:
                message.oneof_decl.add(name=field.oneof)
            added.oneof_index = [oneof.name for oneof in message.oneof_decl].index(field.oneof)

    described: dict[str, Any] = {}
    for name, fields in messages.items():
        outer, _, inner = name.rpartition(".")
        siblings = described[outer].nested_type if outer else file.message_type
        message = described[name] = siblings.add(name=inner)
        for field in fields:
            if field.key:
                entry = message.nested_type.add(name=field.name.title().replace("_", "") + "Entry")
                entry.options.map_entry = True
                add_field(entry, Field("key", 1, field.key))
                add_field(entry, Field("value", 2, field.type))
                field = Field(field.name, field.number, f"{name}.{entry.name}", repeated=True)
            add_field(message, field)

    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    classes: dict[str, Any] = {}
    for name in messages:
        made = class_of(pool.FindMessageTypeByName(f"{package}.{name}"))
        made.__module__, made.__qualname__ = module, name
        outer, _, inner = name.rpartition(".")
        if outer:
            setattr(classes[outer], inner, made)
        classes[name] = made
    return classes


def class_of(descriptor: Any) -> Any:
    from google.protobuf import message_factory, symbol_database

    factory: Any = message_factory
    if hasattr(factory, "GetMessageClass"):
        return factory.GetMessageClass(descriptor)
    # Before 4.22. Only the default factory has the classes of the well-known types.
    known: Any = symbol_database.Default()
    pool = descriptor.file.pool
    return (known if pool is known.pool else factory.MessageFactory(pool)).GetPrototype(descriptor)


def unknown_fields(message: Any) -> Any:
    try:
        from google.protobuf.unknown_fields import UnknownFieldSet
    except ImportError:  # Before 4.21.
        return message.UnknownFields()
    return UnknownFieldSet(message)
