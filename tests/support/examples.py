"""Random Examples in every legal encoding, and a plain form in which results can be compared."""

import struct

import numpy as np

from feedline import train
from feedline.io.examples import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)

DTYPES = [bytes, np.float32, np.int64]
LIST_FIELD = {bytes: 1, np.float32: 2, np.int64: 3}
PARTITIONS = ["RowSplits", "RowLengths", "RowStarts", "RowLimits", "ValueRowIds"]


def varint(value, padding=0):
    value &= 2**64 - 1
    size = min(max(-(-value.bit_length() // 7), 1) + padding, 10)
    return bytes(value >> 7 * i & 0x7F | (0x80 if i < size - 1 else 0) for i in range(size))


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def entry(key, value):
    return field(1, field(1, key) + field(2, value))


def example(*entries):
    return field(1, b"".join(entries))


def int_feature(*values):
    return field(3, field(1, b"".join(map(varint, values))))


def plain(value):
    """Arrays, feedline's values and TensorFlow's as data that `==` compares bit for bit."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    if hasattr(value, "row_splits"):
        uniform = value.uniform_row_length
        return "ragged", plain(value.values), plain(value.row_splits), uniform and int(uniform)
    if hasattr(value, "dense_shape"):
        return "sparse", plain(value.indices), plain(value.values), plain(value.dense_shape)
    if hasattr(value, "numpy"):
        value = value.numpy()
    if value is None or isinstance(value, bytes):
        return value
    content = value.tolist() if value.dtype == object else value.tobytes()
    return str(value.dtype), value.shape, content


def random_values(rng, dtype, count):
    if dtype is bytes:
        sizes = [rng.choice([0, 1, 3, 3, 130]) for _ in range(count)]
        return [rng.randbytes(size) + rng.choice([b"", b"\0"]) for size in sizes]
    if dtype is np.float32:
        special = [0.0, -0.0, float("inf"), 1e-42, 3e38]
        picks = [rng.choice([rng.gauss(0, 9), rng.choice(special)]) for _ in range(count)]
        return np.array(picks, np.float32).tolist()
    most_bits = rng.choice([7, 17, 56, 64])
    words = [rng.getrandbits(rng.randint(1, most_bits)) for _ in range(count)]
    return np.array(words, np.uint64).view(np.int64).tolist()


def random_key(rng, taken):
    while True:
        size = rng.choice([1, 2, 3, 7, 8, 9, 16, 17, 40, 110, 130])
        key = "k" * rng.randrange(size) + rng.choice("ab/é")
        key = (key + "k" * size)[:size]
        if key not in taken:
            taken.add(key)
            return key


def _random_partition(rng, name, count):
    """How `name` cuts `count` items, and into how many rows."""
    rows = rng.randint(1 if count else 0, 4)
    limits = [*sorted(rng.randint(0, count) for _ in range(rows - 1)), count][:rows]
    starts = [0, *limits][:rows]
    lengths = [limit - start for start, limit in zip(starts, limits, strict=True)]
    ids = [row for row, length in enumerate(lengths) for _ in range(length)]
    if name == "ValueRowIds":
        return ids, ids[-1] + 1 if ids else 0
    forms = {"RowSplits": [0, *limits], "RowLengths": lengths, "RowStarts": starts}
    return forms.get(name, limits), rows


def _random_ragged(rng, key, dtype, taken):
    partitions = [
        RaggedFeature.UniformRowLength(rng.randint(1, 2))
        if rng.random() < 0.3
        else getattr(RaggedFeature, rng.choice(PARTITIONS))(random_key(rng, taken))
        for _ in range(rng.choice([0, 0, 1, 1, 2, 3]))
    ]
    value_key = rng.choice([None, random_key(rng, taken)])
    feature = RaggedFeature(dtype, value_key, partitions, rng.choice([np.int32, np.int64]))

    def draw():
        count = rng.randint(0, 8)
        lists = {value_key or key: (dtype, random_values(rng, dtype, count))}
        for partition in reversed(partitions):
            if isinstance(partition, RaggedFeature.UniformRowLength):
                count, left_over = divmod(count, partition.length)
                if left_over:
                    return draw()
            else:
                numbers, count = _random_partition(rng, type(partition).__name__, count)
                lists[partition.key] = (np.int64, numbers)
        return lists

    return feature, draw


def _random_sparse(rng, dtype, taken):
    size = [rng.randint(3, 5) for _ in range(rng.randint(1, 2))]
    keys = [random_key(rng, taken) for _ in range(len(size) + 1)]
    lone = len(size) == 1 and rng.random() < 0.5
    index_key, given_size = (keys[1], size[0]) if lone else (keys[1:], size)
    feature = SparseFeature(index_key, keys[0], dtype, given_size, rng.random() < 0.3)

    def draw():
        places = rng.sample(list(np.ndindex(*size)), rng.randint(0, 3))
        lists = {key: (np.int64, [p[axis] for p in places]) for axis, key in enumerate(keys[1:])}
        return {keys[0]: (dtype, random_values(rng, dtype, len(places))), **lists}

    return feature, draw


def random_feature(rng, key, taken, sort, in_steps=False):
    """A feature, and a function that draws {key: (dtype or None, values)} to suit it."""
    dtype = rng.choice(DTYPES)
    if sort is RaggedFeature:
        return _random_ragged(rng, key, dtype, taken)
    if sort is SparseFeature:
        return _random_sparse(rng, dtype, taken)
    shape = rng.choice([[], [], [], [1], [3], [2, 2], [70]])
    width, counts = int(np.prod(shape)), [0, 1, 2, 5]
    if sort is FixedLenFeature:
        default = rng.choice([None, random_values(rng, dtype, width)])
        feature, counts, optional = FixedLenFeature(shape, dtype, default), [1], default is not None
    elif sort is VarLenFeature:
        feature, width, optional = VarLenFeature(dtype), 1, True
    elif in_steps:
        feature, counts, optional = FixedLenSequenceFeature(shape, dtype), [1], False
    else:
        padding = rng.choice([None, *random_values(rng, dtype, 1)])
        feature, optional = FixedLenSequenceFeature(shape, dtype, True, padding), True

    def draw():
        if optional and rng.random() < 0.3:
            return {key: (None, [])} if in_steps or rng.random() < 0.5 else {}
        return {key: (dtype, random_values(rng, dtype, width * rng.choice(counts)))}

    return feature, draw


def _random_part(rng, sorts, in_steps=False):
    taken, spec, draws = set(), {}, []
    for _ in range(rng.randint(1, 5)):
        key = random_key(rng, taken)
        spec[key], draw = random_feature(rng, key, taken, rng.choice(sorts), in_steps)
        draws.append(draw)
    draws.append(random_feature(rng, random_key(rng, taken), taken, VarLenFeature, in_steps)[1])

    def draw_record():
        lists = {}
        for draw in draws:
            if in_steps:
                steps = [draw() for _ in range(rng.randint(0, 3))]
                lists |= {key: [step[key] for step in steps] for key in draw()}
            else:
                lists |= draw()
        return lists

    return spec, draw_record


def random_examples(rng):
    """A spec, and the contents of some records that it parses."""
    sorts = [FixedLenFeature] * 3 + [VarLenFeature, FixedLenSequenceFeature, SparseFeature]
    spec, draw = _random_part(rng, sorts + [RaggedFeature] * 2)
    return spec, [draw() for _ in range(rng.randint(1, 5))]


def random_sequence_examples(rng):
    """Two specs, and the (context, lists) of some records that they parse."""
    context, draw_context = _random_part(rng, [FixedLenFeature, VarLenFeature, RaggedFeature])
    lists, draw = _random_part(rng, [FixedLenSequenceFeature, VarLenFeature, RaggedFeature], True)
    return (context, lists), [(draw_context(), draw()) for _ in range(rng.randint(1, 4))]


class Encoder:
    """Encodes contents as usual, or, at each choice with chance `oddness`, in another legal way."""

    def __init__(self, rng, oddness=0.0):
        self.rng, self.oddness = rng, oddness

    def record(self, features, lists=None):
        maps = [(1, features, self.feature)] + [(2, lists, self.steps)] * (lists is not None)
        fields = [
            self.field(number, self.join(piece))
            for number, contents, encode in maps
            for piece in self.pieces(self.entries(contents, encode))
        ]
        return self.join(fields)

    def entries(self, contents, encode):
        items = self.rng.sample(list(contents.items()), len(contents))
        stale = self.stale if encode == self.feature else lambda: [self.stale()]
        items = [(key, stale()) for key, _ in items if self.odd()] + items
        encoded = []
        for key, value in items:
            fields = [self.field(2, self.join(piece)) for piece in self.pieces(encode(value))]
            fields.insert(len(fields) if self.odd() else 0, self.field(1, key.encode()))
            if self.odd():
                fields.insert(0, self.field(1, b"replaced key"))
            encoded.append(self.field(1, b"".join(fields)))
        return encoded

    def steps(self, steps):
        return [self.field(1, self.join(self.feature(step))) for step in steps]

    def feature(self, content):
        dtype, values = content
        if dtype is None:
            return []
        fields = [
            self.field(LIST_FIELD[dtype], self.join(self.values(dtype, piece)))
            for piece in self.pieces(values)
        ]
        replaced = self.stale()
        return (
            self.feature(replaced) + fields if replaced[0] is not dtype and self.odd() else fields
        )

    def values(self, dtype, values):
        if dtype is bytes:
            return [self.field(1, value) for value in values]
        fields = []
        for piece in self.pieces(values):
            if dtype is np.float32:
                tag, numbers = b"\x0d", [struct.pack("<f", value) for value in piece]
            else:
                tag, numbers = b"\x08", [varint(value, self.odd()) for value in piece]
            if self.odd():
                fields += [tag + number for number in numbers]
            elif numbers or self.odd():
                fields.append(self.field(1, b"".join(numbers)))
        return fields

    def stale(self):
        dtype = self.rng.choice(DTYPES)
        return dtype, random_values(self.rng, dtype, self.rng.randint(0, 2))

    def odd(self):
        return self.rng.random() < self.oddness

    def pieces(self, items):
        cut = self.rng.randint(0, len(items))
        return [items[:cut], *self.pieces(items[cut:])] if self.odd() else [items]

    def field(self, number, payload):
        return varint(number << 3 | 2, self.odd()) + varint(len(payload), self.odd()) + payload

    def join(self, fields):
        fields = list(fields)
        while self.odd():
            group = b"\x4b" + b"\x08\x01\x53\x54" + b"\x4c"
            unknown = [b"\x48\x81\x01", b"\x49" + bytes(8), b"\x4d" + bytes(4), field(900, b"?")]
            fields.insert(self.rng.randint(0, len(fields)), self.rng.choice([*unknown, group]))
        return b"".join(fields)


def read_with_protobuf(record, messages=train):
    """The context and the feature lists, as `decode_sequence_example` should give them."""

    def values(feature):
        kind = feature.WhichOneof("kind")
        dtype = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}.get(kind)
        return kind and np.array(list(getattr(feature, kind).value), dtype)

    message = messages.SequenceExample.FromString(record)
    lists = message.feature_lists.feature_list
    return (
        {key: values(feature) for key, feature in message.context.feature.items()},
        {key: [values(step) for step in lists[key].feature] for key in lists},
    )
