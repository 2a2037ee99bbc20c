"""The benchmark's programs around a matrix product, as people write them."""

from typing import Any

from dpreduce._bench.programs import Workload


def kernel_sum(xp: Any, p: Any, q: Any) -> Any:
    squares = (p * p).sum(axis=1)[:, None] + (q * q).sum(axis=1) - 2 * (p @ q.T)
    return xp.exp(-0.5 * squares).sum(axis=1)


def cross_entropy(xp: Any, hidden: Any, weights: Any, draws: Any) -> Any:
    logits, words = hidden @ weights, weights.shape[1]
    if xp.__name__ == "torch":
        is_target = xp.arange(words, device=draws.device) == (draws * words).int()[:, None]
    else:
        is_target = xp.arange(words) == (draws * words).astype("i4")[:, None]
    top = xp.amax(logits, axis=1)
    spread = xp.log(xp.exp(logits - top[:, None]).sum(axis=1))
    return (top + spread - xp.where(is_target, logits, 0).sum(axis=1)).mean()


def similar(xp: Any, p: Any, q: Any) -> Any:
    return xp.clip(p @ q.T - 16, 0, 1).mean(axis=0)


def inertia(xp: Any, points: Any, centres: Any) -> Any:
    return xp.amin(((points[:, None] - centres) ** 2).sum(axis=2), axis=1).sum()


def gradient(xp: Any, features: Any, labels: Any, weights: Any) -> Any:
    return features.T @ (1 / (1 + xp.exp(-(features @ weights))) - labels)


def mahalanobis(xp: Any, x: Any, precision: Any) -> Any:
    return xp.einsum("ni,ij,nj->n", x - 0.5, precision, x - 0.5)


PRODUCTS = (
    Workload(kernel_sum, ((4096, 32), (8000, 32))),
    Workload(cross_entropy, ((2048, 64), (64, 16000), (2048,))),
    Workload(similar, ((4096, 64), (8000, 64))),
    Workload(inertia, ((1 << 15, 32), (64, 32))),
    Workload(gradient, ((1 << 20, 16), (1 << 20,), (16,))),
    Workload(mahalanobis, ((1 << 19, 16), (16, 16))),
)
