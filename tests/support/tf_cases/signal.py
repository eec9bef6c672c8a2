import numpy as np
from support.tf_ops import array, case, rows

import feedline as fl

CLOSE = {"tolerance": 1e-4}
SIZES = rows(np.int32(4), np.int32(7), np.int32(1))
FILES = rows(
    *[fl.audio.encode_wav(np.linspace(-1, 1, 2 * n).reshape(n, 2), 8000 + n) for n in (5, 1, 9)]
)


def transforms(names, *lengths):
    def function(tf, x):
        return [getattr(tf.signal, name)(x, *lengths) for name in names.split()]

    return function


def there_and_back(tf, x):
    window = tf.signal.inverse_stft_window_fn(3)
    spectra = tf.signal.stft(x, 12, 3)
    return spectra, tf.signal.inverse_stft(spectra, 12, 3, window_fn=window)


def windows(tf, n):
    return [
        tf.signal.hann_window(n),
        tf.signal.hann_window(n, periodic=False, dtype=tf.float64),
        tf.signal.hamming_window(n),
        tf.signal.kaiser_window(n, 4.0),
        tf.signal.kaiser_bessel_derived_window(n + 1),
        tf.signal.vorbis_window(n),
    ]


CASES = [
    case(
        "fft",
        transforms("fft fft2d fft3d ifft ifft2d ifft3d irfft irfft2d irfft3d"),
        array(2, 3, 5, dtype="complex64"),
        by_block=True,
        **CLOSE,
    ),
    case("rfft", transforms("rfft rfft2d rfft3d"), array(2, 3, 5, dtype="float64"), by_block=True),
    case("rfft-length", transforms("rfft", [6]), array(2, range(4, 12, 3)), **CLOSE),
    case("irfft-length", transforms("irfft2d", [2, 7]), array(3, 3, dtype="complex128")),
    case("rfft-empty", transforms("rfft", [4]), array(0, 4)),
    case("fft-of-reals", transforms("fft"), array(4), fails=True),
    case("fft-rank", transforms("fft2d"), array(4, dtype="complex64"), fails=True),
    case("shifts", transforms("fftshift ifftshift"), array(3, 4), by_block=True),
    case("shifts-axes", transforms("fftshift ifftshift", -1), array(2, 5, dtype="int32")),
    *[
        case(
            f"dct-{kind}-{n}-{norm}",
            transforms("dct idct", kind, n, -1, norm),
            array(2, 5),
            **CLOSE,
        )
        for kind, n, norm in [
            (1, None, None),
            (2, 7, None),
            (2, None, "ortho"),
            (4, 3, None),
            (4, None, "ortho"),
        ]
    ],
    case("windows", windows, SIZES, tolerance=1e-5),
    case(
        "frame",
        lambda tf, x: (
            tf.signal.frame(x, 3, 2),
            tf.signal.frame(x, 4, 3, pad_end=True, pad_value=9),
            tf.signal.frame(x, 2, 1, axis=0),
            tf.signal.frame(x, 9, 1),
        ),
        array(3, 7, dtype="int32"),
        by_block=True,
    ),
    case("frame-traced", lambda tf, x, n: tf.signal.frame(x, n, n // 2 + 1), array(9), SIZES),
    case(
        "overlap_and_add",
        lambda tf, x: [tf.signal.overlap_and_add(x, step) for step in (1, 2, 5)],
        array(2, 3, 5),
        by_block=True,
        tolerance=1e-5,
    ),
    case("stft", there_and_back, array(2, 30), by_block=True, **CLOSE),
    case(
        "stft-padded",
        lambda tf, x, n: tf.signal.stft(x, n + 1, 2, window_fn=None, pad_end=True),
        array(range(5, 20, 6)),
        SIZES,
        **CLOSE,
    ),
    case(
        "mel",
        lambda tf, n: (
            tf.signal.linear_to_mel_weight_matrix(),
            tf.signal.linear_to_mel_weight_matrix(80, 257, 16000 + n, 0.0, 8000.0),
        ),
        SIZES,
        **CLOSE,
    ),
    case("mel-range", lambda tf: tf.signal.linear_to_mel_weight_matrix(8, 9, 4000), fails=True),
    case("mfccs", transforms("mfccs_from_log_mel_spectrograms"), array(3, 8), **CLOSE),
    case(
        "decode_wav",
        lambda tf, x: [tf.audio.decode_wav(x, *sizes) for sizes in [(), (1, 4), (3,)]],
        FILES,
        tolerance=0,
    ),
    case("decode_wav-cut", lambda tf, x: tf.audio.decode_wav(x), rows(b"RIFF1234WAVE"), fails=True),
    case(
        "encode_wav",
        lambda tf, x: [tf.audio.encode_wav(v, 44100) for v in (x, [[0.5 / 32768, -2.5 / 32768]])],
        array(range(1, 4), 2, low=-1.2, high=1.2),
    ),
]
