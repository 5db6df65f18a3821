"""The most informative way to pair up a given mix of actions."""

import numpy as np

STEPS = 40
# An action meets itself only where its share leaves no other way.
_SELF_WEIGHT = 1e-9
_TINY = 1e-150


def recouple(shares: np.ndarray, information: np.ndarray) -> np.ndarray:
    """A symmetric table of pairs [B, K, K] whose sides each follow `shares` [B, K] exactly.

    Regret depends on the shares alone, so the table is free to favour the pairs that bring much
    `information` [B, K, K] about actions with large shares. Sinkhorn's method scales its rows.
    """
    identity = np.eye(shares.shape[1])
    kernel = information * (shares[:, :, None] + shares[:, None]) ** 2 * (1 - identity)
    kernel = kernel / (kernel.max((1, 2), keepdims=True) + _TINY) + _SELF_WEIGHT * identity
    scales = np.sqrt(shares)
    for _ in range(STEPS):
        scales = np.sqrt(scales * shares / (np.einsum("bij,bj->bi", kernel, scales) + _TINY))
    table = scales[:, :, None] * kernel * scales[:, None]
    # Rows that are still too heavy are cut down, and the light ones filled up on the diagonal.
    fitting = np.minimum(1, shares / (table.sum(2) + _TINY))
    table *= np.minimum(fitting[:, :, None], fitting[:, None])
    return table + np.maximum(shares - table.sum(2), 0)[:, :, None] * identity
