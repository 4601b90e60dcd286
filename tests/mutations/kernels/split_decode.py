import numpy as np


def attention(lengths, q, k, v, window, cap):
    scores = cap * np.tanh(np.einsum("sd,skd->sk", q, k) / np.sqrt(q.shape[1]) / cap)
    age = lengths[:, None] - np.arange(k.shape[1])
    scores = np.where((age > 0) & (age <= window), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.einsum("sk,skd->sd", weights / weights.sum(axis=1, keepdims=True), v)
