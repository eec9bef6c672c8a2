"""TensorFlow source, run as it is by `feedline.tf` and by TensorFlow.

It has text, images, sound and episodes. Random cases draw other numbers on each side, so their sums
agree only roughly.
"""

from functools import partial

import numpy as np

from benchmarks import SCALE, pipelines, side_by_side
from benchmarks.pipelines import arrays
from benchmarks.workloads import everyday, photos

CASES = pipelines.Cases()
case = CASES.add
run = partial(side_by_side.run, CASES, summary=pipelines.first_leaf_summary)
WORDS = [f"word{number}" for number in range(30_000)]
MEAN, DEVIATION = [124.0, 116.0, 104.0], [58.0, 57.0, 57.0]


def prepare(folder):
    import feedline as fl
    import feedline.tf as tf

    everyday.prepare(folder)
    rng = np.random.default_rng(0)
    lines = (rng.choice(WORDS[:20_000:7], rng.integers(5, 60)) for _ in range(40_000 * SCALE))
    (folder / "lines").write_text("".join(" ".join(line).title() + "\n" for line in lines))
    counts, names = rng.integers(0, 999, (60_000 * SCALE, 14)), rng.integers(0, 2**32, (997, 26))
    rows = ([*map(str, row), *map("{:08x}".format, names[n % 997])] for n, row in enumerate(counts))
    (folder / "logs").write_text("".join("\t".join(row) + "\n" for row in rows))

    def write(name, examples):
        with fl.io.TFRecordWriter(folder / name) as writer:
            writer.write_many(map(fl.io.serialize_example, examples))

    pictures = [photos.picture(rng) for _ in range(16)]
    jpegs = [fl.io.encode_jpeg(each, quality=87) for each in pictures]
    write("photos", ({"data": jpegs[n % 16]} for n in range(768 * SCALE)))
    pngs = [fl.io.encode_png(each[:28, :28, :1]) for each in pictures]
    write("digits", ({"data": pngs[n % 16]} for n in range(20_000 * SCALE)))
    sounds = [
        tf.audio.encode_wav(rng.uniform(-1, 1, (16_000, 1)).astype("f"), 16_000) for _ in "ab"
    ]
    write("sounds", ({"data": sounds[n % 2].numpy()} for n in range(1000 * SCALE)))
    frames = [fl.io.encode_jpeg(each[:128, :128]) for each in pictures]
    steps = [
        {"image": frames * 2, "action": rng.random(32 * 7, np.float32)} for _ in range(60 * SCALE)
    ]
    write("episodes", steps)


def decoded(lib, name, decode):
    features = {"data": lib.io.FixedLenFeature([], lib.ops.string)}

    def prepare(record):
        return decode(lib.io.parse_single_example(record, features)["data"])

    return lib.records(name).map(prepare, lib.calls)


def word_ids(lib):
    tf = lib.ops
    entries = tf.lookup.KeyValueTensorInitializer(WORDS, tf.range(len(WORDS), dtype=tf.int64))
    table = tf.lookup.StaticHashTable(entries, -1)
    return lambda text: table.lookup(tf.strings.split(tf.strings.lower(text)))


@case()
def text_by_line(lib):
    lines = lib.data.TextLineDataset(f"{lib.folder}/lines")
    return lines.map(word_ids(lib), lib.calls).padded_batch(256)


@case()
def text_by_batch(lib):
    batches, ids = lib.data.TextLineDataset(f"{lib.folder}/lines").batch(256), word_ids(lib)
    return batches.map(lambda lines: ids(lines).to_tensor(), lib.calls)


def text_batches(lib, function, name="lines"):
    return lib.data.TextLineDataset(f"{lib.folder}/{name}").batch(256).map(function, lib.calls)


@case()
def cleaned_text(lib):
    tf = lib.ops
    entries = tf.lookup.KeyValueTensorInitializer(WORDS, tf.range(len(WORDS), dtype=tf.int64))
    table = tf.lookup.StaticVocabularyTable(entries, 1000)

    def ids(lines):
        lines = tf.strings.regex_replace(tf.strings.lower(lines), "<br />|[[:punct:]]", " ")
        lines = tf.strings.strip(tf.strings.regex_replace(lines, r"(\d)0\b", r"\1 0"))
        return table.lookup(tf.strings.split(lines, " ")).to_tensor(shape=[None, 48])

    return text_batches(lib, ids)


@case()
def hashed_ngrams(lib):
    strings = lib.ops.strings

    def ids(lines):
        grams = strings.ngrams(strings.split(lines), [1, 2])
        return strings.to_hash_bucket_fast(grams, 2**20).to_tensor()

    return text_batches(lib, ids)


@case()
def characters(lib):
    strings = lib.ops.strings

    def points(line):
        return strings.unicode_decode(strings.join(["<", strings.substr(line, 0, 200)]), "UTF-8")

    lines = lib.data.TextLineDataset(f"{lib.folder}/lines")
    return lines.map(points, lib.calls).padded_batch(256)


@case()
def crossed_features(lib):
    tf = lib.ops

    def cross(lines):
        cells = tf.strings.split(lines, "\t").to_tensor()
        counts = tf.strings.to_number(cells[:, 1:4])
        buckets = tf.raw_ops.Bucketize(input=counts, boundaries=[1, 10, 100, 500])
        features = [tf.cast(buckets, tf.int64), cells[:, 14:18], cells[:, 18:20]]
        return tf.ragged.cross_hashed(features, 2**20).to_tensor()

    return text_batches(lib, cross, "logs")


@case()
def next_token_pairs(lib):
    tf = lib.ops

    def pair(example):
        tokens = tf.cast(example["tokens"][:127], tf.int32)
        tokens = tf.pad(tokens, [[0, 128 - tf.shape(tokens)[0]]])
        return {"inputs": tf.concat([[1], tokens[:-1]], 0), "mask": tokens > 0, "targets": tokens}

    return lib.tokens().map(pair, lib.calls).batch(64)


@case(tolerance=1e-6)
def click_logs(lib):
    tf = lib.ops

    def parse(lines):
        fields = tf.io.decode_csv(lines, [[0.0]] * 14 + [["0"]] * 26, field_delim="\t")
        counts = [tf.math.log(tf.nn.relu(each) + 1) for each in fields[1:14]]
        ids = [tf.strings.to_hash_bucket_fast(each, 4096) for each in fields[14:]]
        return tf.stack(counts + [tf.cast(each, tf.float32) for each in ids], 1), fields[0]

    return lib.data.TextLineDataset(f"{lib.folder}/logs").batch(1024).map(parse, lib.calls)


@case(tolerance=0.02)
def cifar(lib):
    tf = lib.ops

    def augment(image, label):
        image = tf.image.resize_with_crop_or_pad(image, 40, 40)
        image = tf.image.random_flip_left_right(tf.image.random_crop(image, [32, 32, 3]))
        return tf.cast(image, tf.float32) / DEVIATION, label

    slices = lib.data.Dataset.from_tensor_slices(arrays(20_000 * SCALE, 32, 32, 3))
    return slices.shuffle(10_000).map(augment, lib.calls).batch(128)


@case(tolerance=1e-6)
def digits(lib):
    tf = lib.ops
    images = decoded(lib, "digits", lambda png: tf.io.decode_png(png, channels=1))
    return images.map(lambda image: tf.cast(image, tf.float32) / 255, lib.calls).batch(128)


@case(tolerance=0.05)
def imagenet(lib):
    tf = lib.ops

    def augment(jpeg):
        begin, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(jpeg),
            tf.zeros([0, 0, 4]),
            area_range=(0.08, 1),
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.stack([begin[0], begin[1], size[0], size[1]])
        image = tf.image.resize(tf.io.decode_and_crop_jpeg(jpeg, window, channels=3), [224, 224])
        return (tf.image.random_flip_left_right(image) + MEAN) / DEVIATION

    return decoded(lib, "photos", augment).batch(64)


@case(tolerance=1e-4)
def log_mel(lib):
    tf = lib.ops
    weights = tf.signal.linear_to_mel_weight_matrix(64, 257, 16_000, 60, 7800)

    def spectrogram(wav):
        samples = tf.audio.decode_wav(wav, desired_channels=1, desired_samples=16_000).audio[:, 0]
        return tf.math.log(tf.matmul(tf.abs(tf.signal.stft(samples, 400, 160)), weights) + 1e-6)

    return decoded(lib, "sounds", spectrogram).batch(32)


@case(tolerance=1e-4)
def mfcc(lib):
    tf = lib.ops
    weights = tf.signal.linear_to_mel_weight_matrix(40, 513, 16_000, 20, 4000)

    def coefficients(wav):
        samples = tf.squeeze(tf.audio.decode_wav(wav, 1, 16_000).audio, -1)
        power = tf.abs(tf.signal.stft(samples, 640, 320, pad_end=True)) ** 2
        log_mel = tf.math.log(tf.tensordot(power, weights, 1) + 1e-6)
        return tf.signal.mfccs_from_log_mel_spectrograms(log_mel)[:, :13]

    return decoded(lib, "sounds", coefficients).batch(32)


@case(tolerance=1e-6)
def robot_steps(lib):
    tf = lib.ops
    features = {
        "image": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "action": tf.io.FixedLenSequenceFeature([7], tf.float32, allow_missing=True),
    }

    def chunk(episode):
        steps = tf.range(tf.shape(episode["action"])[0])[:, None]
        history, future = (
            tf.maximum(steps + tf.range(-1, 1), 0),
            tf.minimum(steps + tf.range(4), steps[-1]),
        )
        return tf.gather(episode["image"], history), tf.gather(episode["action"], future)

    def decode(frames, actions):
        return tf.stack([tf.io.decode_jpeg(frames[n], channels=3) for n in range(2)]), actions

    steps = lib.parsed("episodes", features).map(chunk, lib.calls).unbatch()
    return steps.shuffle(1000, seed=0).map(decode, lib.calls).batch(64)


def report(folder):
    return side_by_side.compare(folder, "unedited", "tensorflow", ["feedline.tf"])
