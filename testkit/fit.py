"""Goodness of fit. Every test is seeded, so the threshold only has to separate right from wrong."""

import torch
from scipy.stats import chisquare


def fits(tokens, probabilities):
    counts = tokens.long().bincount(minlength=len(probabilities)).double()
    possible = probabilities > 0
    expected = probabilities[possible].double()
    expected *= len(tokens) / expected.sum()
    return not counts[~possible].any() and chisquare(counts[possible], expected).pvalue > 1e-3


class DeviceGenerator:
    """The state of an NPU or CUDA generator: a seed and an offset."""

    device = torch.device("meta")

    def __init__(self, seed):
        self.seed, self.offset = seed, 0

    def initial_seed(self):
        return self.seed

    def get_offset(self):
        return self.offset

    def set_offset(self, offset):
        self.offset = offset
