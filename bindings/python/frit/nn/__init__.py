"""Activations, layers, losses and initial weights, as functions of their parameters."""

from frit.nn import initializers
from frit.nn._activations import (
    elu,
    gelu,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from frit.nn._convolution import (
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from frit.nn._layers import (
    batch_norm,
    batch_norm_train,
    dot_product_attention,
    dropout,
    embedding,
    layer_norm,
    one_hot,
    rms_norm,
)
from frit.nn._losses import binary_cross_entropy, cross_entropy, huber_loss, mean_squared_error

__all__ = [
    "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm", "batch_norm_train",
    "binary_cross_entropy", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "cross_entropy", "dot_product_attention", "dropout", "elu", "embedding",
    "gelu", "huber_loss", "initializers", "layer_norm", "leaky_relu", "log_sigmoid", "log_softmax",
    "logsumexp", "max_pool1d", "max_pool2d", "max_pool3d", "mean_squared_error", "one_hot", "relu",
    "rms_norm", "sigmoid", "silu", "softmax", "softplus",
]  # fmt: skip
