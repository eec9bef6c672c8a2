"""`tf.nn`."""

from feedline.tf.math import softmax, log_softmax, l2_normalize, top_k, in_top_k, sigmoid, tanh, softplus, softsign, zero_fraction
from feedline.tf.nn.activations import relu, relu6, leaky_relu, elu, selu, gelu, silu, moments, batch_normalization, bias_add, l2_loss, embedding_lookup, dropout
from feedline.tf.nn.depth import space_to_depth, depth_to_space
from feedline.tf.nn.filters import conv1d, conv2d, conv3d, convolution, depthwise_conv2d, separable_conv2d, dilation2d, erosion2d
from feedline.tf.nn.pooling import pool, max_pool, max_pool1d, max_pool2d, max_pool3d, avg_pool, avg_pool1d, avg_pool2d, avg_pool3d

swish = silu

__all__ = ['avg_pool', 'avg_pool1d', 'avg_pool2d', 'avg_pool3d', 'batch_normalization', 'bias_add', 'conv1d', 'conv2d', 'conv3d', 'convolution', 'depth_to_space', 'depthwise_conv2d', 'dilation2d', 'dropout', 'elu', 'embedding_lookup', 'erosion2d', 'gelu', 'in_top_k', 'l2_loss', 'l2_normalize', 'leaky_relu', 'log_softmax', 'max_pool', 'max_pool1d', 'max_pool2d', 'max_pool3d', 'moments', 'pool', 'relu', 'relu6', 'selu', 'separable_conv2d', 'sigmoid', 'silu', 'softmax', 'softplus', 'softsign', 'space_to_depth', 'swish', 'tanh', 'top_k', 'zero_fraction']
