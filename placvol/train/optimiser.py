"""Optimisers, and the schedule of their learning rate."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from placvol.train.settings import Recipe


class Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal (Jordan et al., 2024). It needs fewer steps than Adam.

    torch's own takes only matrices and works in bfloat16, which many processors emulate slowly.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.1)
                update = _orthogonal(weight.grad.lerp(momentum, 0.9).flatten(1))
                # Scaled to the size of an Adam step, so that one learning rate serves both.
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def optimisers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    weights, rate = list(network.parameters()), recipe.learning_rate
    if recipe.optimiser != "muon":
        amsgrad = recipe.optimiser == "amsgrad"
        return [torch.optim.Adam(weights, rate, weight_decay=recipe.weight_decay, amsgrad=amsgrad)]
    # Muon is for hidden convolutions; the first and last layers, norms and biases are left to Adam.
    hidden = [weight for weight in weights if weight.ndim > 2 and min(weight.shape[:2]) >= 4]
    rest = [weight for weight in weights if not any(weight is other for other in hidden)]
    return [Muon(hidden, rate, recipe.weight_decay), torch.optim.Adam(rest, rate)]


def learning_rate(recipe: Recipe, step: int, done: float) -> float:
    if recipe.decay != "linear":
        return recipe.learning_rate * 0.1 ** sum(done >= share for share in recipe.decay)
    return recipe.learning_rate * min((step + 1) / 30, 1, (1 - done) / 0.7)
