"""The prior on a linear layer: one precision each for the bias, amounts and categories.

The evidence rule learns a group's precision from its typical feature. If most categories agree,
it would conclude that none can differ, and a rare one that does would never get the chance to show
it. So categories keep a wide prior wherever there are duels enough to afford one.
"""

import torch
from torch import Tensor

# The last group's precision isn't learned.
BIAS, AMOUNTS, CATEGORIES, RANDOM = range(4)
# This pulls the estimated precisions towards 1 while there is little data.
PRECISION_ANCHOR = 0.1
# With so many duels for each weight, categories have a prior variance of at least 1 logit^2.
AFFORDABLE_DUELS = 150
_LEAST_ROWS = 16
# For a network's last layer: the least prior variance of an output, in logit^2,
LEAST_NETWORK_VARIANCE = 1.5
# the same for the part that its random features add,
RANDOM_VARIANCE = 2.5
# the weight of the prior's even part,
EVEN_SHARE = 0.3
# and the share of the mean variance below which a direction counts as not varying.
FAINT = 0.003
_ROUNDING = 1e-8


class FeatureGroups:
    """Found from a `sample` [n, F] of the features, whose first is the constant and whose last
    `random` are random features.

    A feature that takes only two values is taken to be part of a category's code.
    """

    def __init__(self, sample: Tensor, duels_per_output: float, random: int) -> None:
        low, high = sample.aminmax(dim=0)
        coded = ((sample == low) | (sample == high)).all(0) & (low < high)
        # A few rows of anything may take two values. Merged rows stand for many duels.
        coded &= len(sample) >= _LEAST_ROWS or duels_per_output >= _LEAST_ROWS
        self.group = torch.where(coded, CATEGORIES, AMOUNTS)
        self.group[0], self.group[len(coded) - random :] = BIAS, RANDOM
        self.members = torch.nn.functional.one_hot(self.group, 4).to(sample)  # [F, 4]
        self.norms = (sample.square().mean(0) @ self.members).clamp(min=1e-12)
        self.norms[BIAS] = 1
        codes = sample[:, self.group == CATEGORIES]
        weights = (
            int(torch.linalg.matrix_rank(codes.T @ codes, hermitian=True)) if codes.numel() else 1
        )
        self.affordable = min(1, duels_per_output / (AFFORDABLE_DUELS * weights))

    def penalties(self, precision: Tensor, least_variance: float = 0) -> Tensor:
        """Each feature's, [F], from each group's precision [3]. `least_variance` is for amounts."""
        most_precise = 1 / precision.new_tensor([0, least_variance, self.affordable])
        random = precision.new_tensor([1 / RANDOM_VARIANCE if least_variance else 1])
        precisions = torch.cat([precision.minimum(most_precise), random])
        return (precisions * self.norms)[self.group]

    def updated(self, precision: Tensor, decided: Tensor, W: Tensor) -> Tensor:
        """MacKay's rule. `decided` [O, F] is the share of each weight that the data decide."""
        counts, sizes = (values.sum(0) @ self.members for values in (decided, W.square()))
        learned = (counts + PRECISION_ANCHOR) / (self.norms * sizes + PRECISION_ANCHOR)
        return torch.where(self.members.any(0)[:RANDOM], learned[:RANDOM], precision)


def whitening_basis(design: Tensor) -> Tensor:
    """A change of basis [F, F] for a network's hidden features, from a sample `design` [n, F].

    Training lines those features up with the few directions that fit the duels. An equal prior on
    each weight would then be wide only in those, and sure of all that the network has missed.
    In the new basis, a share of the prior is spread evenly over all directions that vary.
    """
    mean = design[:, 1:].mean(0) * design[0, 0]  # differences have no constant, and need no centre
    centred = design[:, 1:] - mean
    variances, directions = torch.linalg.eigh(centred.T @ centred / len(design))
    variances = variances.clamp(min=0)
    if variances.sum() <= _ROUNDING * mean.square().sum():  # as with no context
        return torch.eye(design.shape[1]).to(design)
    whitened = 1 / (variances + FAINT * variances.mean())
    prior = 1 / variances.sum() + EVEN_SHARE * whitened / (variances * whitened).sum()
    basis = torch.block_diag(design.new_ones(1, 1), directions * prior.sqrt())
    basis[0, 1:] = -mean @ basis[1:, 1:]
    return basis
