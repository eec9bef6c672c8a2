"""WAV files and spectrograms, with the numbers of `tf.audio` and `tf.signal`."""

from feedline.audio.spectra import linear_to_mel_weight_matrix, log_mel_spectrogram, stft
from feedline.audio.wav import decode_wav, encode_wav

__all__ = ["decode_wav", "encode_wav", "linear_to_mel_weight_matrix", "log_mel_spectrogram", "stft"]
