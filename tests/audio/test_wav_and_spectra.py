import io
import wave

import numpy as np
import pytest

import feedline as fl


def wav_file(samples, width=2):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((samples.shape[1], width, 8000, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return file.getvalue()


SAMPLES = np.array([[0, 1], [-32768, 32767], [5, -5]], "<i2")


def test_files_are_those_of_the_standard_library():
    audio, rate = fl.audio.decode_wav(wav_file(SAMPLES))
    assert (audio.dtype, rate) == (np.float32, 8000)
    assert np.array_equal(audio * 32768, SAMPLES)
    assert fl.audio.encode_wav(audio, rate) == wav_file(SAMPLES)


def test_other_chunks_are_passed_over():
    file = wav_file(SAMPLES)
    audio, _ = fl.audio.decode_wav(file[:36] + b"LIST\3\0\0\0abc\0" + file[36:], 3, 4)
    assert (audio * 32768).tolist() == [[0, 1, 1], [-32768, 32767, 32767], [5, -5, -5], [0, 0, 0]]


def test_damaged_and_other_files_are_refused():
    file = wav_file(SAMPLES)
    for bad in [*[file[:size] for size in range(len(file))], wav_file(SAMPLES, width=1)]:
        with pytest.raises(fl.ParseError, match="Cannot decode this WAV file"):
            fl.audio.decode_wav(bad)


def test_spectrograms_are_those_of_tf_signal():
    import feedline.tf as tf

    signals = np.random.default_rng(0).normal(size=(2, 900)).astype(np.float32)
    spectra = tf.signal.stft(signals, 400, 160).numpy()
    np.testing.assert_allclose(fl.audio.stft(signals, 400, 160), spectra, atol=1e-5)
    weights = tf.signal.linear_to_mel_weight_matrix(80, 257, 16000, 125.0, 8000.0).numpy()
    found = fl.audio.log_mel_spectrogram(signals, 16000, 400, 160)
    assert (found.dtype, found.shape) == (np.float32, (2, 4, 80))
    np.testing.assert_allclose(found, np.log(np.abs(spectra) @ weights + 1e-6), atol=1e-5)
    assert fl.audio.stft(signals[:, :399], 400, 160).shape == (2, 0, 257)


def test_sizes_may_be_narrow_numpy_integers():
    signal = np.random.default_rng(0).normal(size=30_000).astype(np.float32)
    for sizes in (400, 10_000, 512), (400, 160):
        found = fl.audio.stft(signal, *map(np.int16, sizes))
        assert np.array_equal(found, fl.audio.stft(signal, *sizes))


def test_a_step_past_the_end_gives_one_frame():
    assert fl.audio.stft(np.ones(9, np.float32), 4, 2**62).shape == (1, 3)
