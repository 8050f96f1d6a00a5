"""The operations in plain NumPy, written from their definitions and sharing nothing with the product."""

import numpy as np


def windows(x, kernel, stride, dilation=1, fill=0.0):
    """[kernel, kernel, batch, rows, columns, channels]: what each tap sees, with symmetric padding."""
    reach = kernel // 2 * dilation
    padded = np.pad(x, [(0, 0), (reach, reach), (reach, reach), (0, 0)], constant_values=fill)
    height, width = x.shape[1:3]
    taps = range(0, kernel * dilation, dilation)
    return np.array(
        [[padded[:, i : i + height : stride, j : j + width : stride] for j in taps] for i in taps]
    )


def relu(x):
    return np.maximum(x, 0)


def norm(x):
    return (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5)


def block(x, depthwise, pointwise, stride, dilation):
    taps = windows(relu(x), len(depthwise), stride, dilation)
    return norm(np.einsum("ijnhwc,ijc->nhwc", taps, depthwise[..., 0]) @ pointwise[0, 0])


def operation(name, x, stride, weights, supernet=False):
    """Without batch norm's scale and offset."""
    x, weights = x.astype(np.float64), [np.asarray(weight, np.float64) for weight in weights]
    if name == "none":
        return np.zeros_like(x[:, ::stride, ::stride])
    if name.endswith("pool_3x3"):
        pool = np.nanmax if name.startswith("max") else np.nanmean
        pooled = pool(windows(relu(x) if supernet else x, 3, stride, fill=np.nan), axis=(0, 1))
        return norm(pooled) if supernet else pooled
    if name == "skip_connect" and stride == 1:
        return x
    if name == "skip_connect":
        shifted = np.pad(relu(x), [(0, 0), (0, 1), (0, 1), (0, 0)])[:, 1:, 1:]
        halves = [relu(x)[:, ::2, ::2] @ weights[0][0, 0], shifted[:, ::2, ::2] @ weights[1][0, 0]]
        return norm(np.concatenate(halves, -1))
    assert len(weights[0]) == int(name[-1])
    if name.startswith("conv"):
        return norm(np.einsum("ijnhwc,ijcd->nhwd", windows(relu(x), 3, stride), weights[0]))
    if name.startswith("dil"):
        return block(x, *weights, stride, 2)
    return block(block(x, *weights[:2], stride, 1), *weights[2:], 1, 1)
