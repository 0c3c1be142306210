"""A stack of networks that take their training steps together.

Small networks are bound by the overhead of calls, not by arithmetic. So a step is laid out once,
as a list of calls over buffers that are reused, with the backward pass written out. Each layer's
input carries a last column of ones, which makes the bias part of the matrix product.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from skhess.network.activations import ACTIVATIONS
from skhess.network.batches import Feed
from skhess.network.hardware import Operation, bind_matmul
from skhess.network.plan import Recipe
from skhess.network.solvers import SOLVER_STATE, bind_update

#: The weight of the latest step in the moving average of the weights.
AVERAGING_RATE = 1 / 32

_VALUES_GATHERED_AT_ONCE = 2**20


class Stack:
    def __init__(self, recipe: Recipe, feeds: Sequence[Feed], weights: Tensor) -> None:
        self._recipe, self._feeds = recipe, list(feeds)
        self._state = {name: torch.zeros_like(weights) for name in SOLVER_STATE[recipe.solver]}
        self._state["weights"] = weights.clone()
        if recipe.averaged:
            self._state["average"] = weights.clone()
        self._step = torch.zeros((), dtype=torch.float32, device=recipe.device)
        self._lay_out()

    @property
    def weights(self) -> Tensor:
        return self._state["average" if self._recipe.averaged else "weights"]

    def keep(self, networks: list[int]) -> None:
        """Go on with these networks only."""
        self._feeds = [self._feeds[k] for k in networks]
        self._state = {name: buffer[networks] for name, buffer in self._state.items()}
        self._lay_out()

    def advance(self, steps: int) -> None:
        """Take training steps, none of which waits for the device."""
        per_step = self._batch.numel() + (0 if self._mask is None else self._mask.numel())
        at_once = max(1, _VALUES_GATHERED_AT_ONCE // per_step)
        load, operations = self._batch.copy_, self._operations
        for done in range(0, steps, at_once):
            count = min(at_once, steps - done)
            batches = self._gather(self._batch, [feed.batches(count) for feed in self._feeds])
            if self._mask is not None:
                masks = self._gather(self._mask, [feed.masks(count) for feed in self._feeds])
                masks *= self._per_network([1 / (1 - feed.run.dropout) for feed in self._feeds])
            for step, batch in enumerate(batches):
                load(batch)
                if self._mask is not None:
                    self._mask.copy_(masks[step])
                for operation in operations:
                    operation()

    @staticmethod
    def _gather(like: Tensor, parts: list[Tensor]) -> Tensor:
        """Stack the networks' draws by step. A network with a smaller batch is padded."""
        gathered = like.new_empty(len(parts[0]), *like.shape)
        for k, part in enumerate(parts):
            gathered[:, k, : part.shape[1]] = part
            if part.shape[1] < like.shape[1]:
                gathered[:, k, part.shape[1] :] = 0
        return gathered

    def _per_network(self, values: list[float]) -> Tensor:
        return self.weights.new_tensor(values).view(-1, 1, 1)

    def _buffer(self, width: int) -> Tensor:
        rows = max(feed.batch_rows for feed in self._feeds)
        return self.weights.new_zeros(len(self._feeds), rows, width)

    def _lay_out(self) -> None:
        recipe, weights = self._recipe, self._state["weights"]
        sizes = recipe.architecture.sizes
        self.gradient = torch.zeros_like(weights)
        self._batch = self._buffer(sizes[0] + 1 + sizes[-1])
        dropout = any(feed.run.dropout for feed in self._feeds)
        self._mask = self._buffer(sum(sizes[1:-1])) if dropout else None
        rates = [feed.run.learning_rate for feed in self._feeds]
        self._operations = [
            *self._bind_passes(),
            *self._bind_penalty(),
            *bind_update(
                recipe.solver, recipe.momentum, rates, self._state, self.gradient, self._step
            ),
        ]
        if recipe.averaged:
            self._operations.append(partial(self.weights.lerp_, weights, AVERAGING_RATE))

    def _bind_passes(self) -> list[Operation]:
        """Return the forward and the backward pass, which leave the loss's `gradient`."""
        architecture = self._recipe.architecture
        sizes = architecture.sizes
        layers = architecture.layers(self._state["weights"])
        gradients = architecture.layers(self.gradient)
        used = slice(None) if architecture.bias else slice(-1)  # without the row of biases
        starts = list(accumulate(sizes[1:-1], initial=0))

        forward: list[Operation] = []
        backward: list[Operation] = []
        inputs, targets = self._batch.split([sizes[0] + 1, sizes[-1]], 2)
        deltas = [self._buffer(width + 1) for width in sizes[1:-1]] + [self._buffer(sizes[-1])]
        for depth, (layer, delta) in enumerate(zip(layers, deltas, strict=True)):
            width = sizes[depth + 1]
            is_last = depth == len(layers) - 1
            sums = delta if is_last else self._buffer(width + 1)
            forward.append(bind_matmul(inputs, layer, sums[..., :width]))
            back = [
                bind_matmul(inputs[..., used].mT, delta[..., :width], gradients[depth][:, used])
            ]
            if depth:
                back.append(bind_matmul(delta[..., :width], layer.mT, deltas[depth - 1]))
            if not is_last:
                inputs, ahead, behind = self._bind_activation(sums, delta, starts[depth])
                forward += ahead
                back = behind + back
            backward = back + backward
        return forward + self._bind_loss(deltas[-1], targets) + backward

    def _bind_activation(
        self, sums: Tensor, delta: Tensor, first_unit: int
    ) -> tuple[Tensor, list[Operation], list[Operation]]:
        """Return a hidden layer's output, and its calls in the forward and the backward pass."""
        name = self._recipe.architecture.activation
        activation = ACTIVATIONS[name]
        outputs = torch.ones_like(sums) if activation.needs_input else sums
        outputs[..., -1] = 1
        forward: list[Operation] = [
            partial(activation.apply, sums, out=outputs)
            if activation.needs_input
            else partial(activation.apply, sums)
        ]
        backward: list[Operation] = [partial(activation.backward, delta, sums, grad_input=delta)]
        if self._mask is not None:
            mask = self._mask[..., first_unit : first_unit + sums.shape[-1] - 1]
            kept, outputs = outputs, torch.ones_like(sums)
            forward.append(partial(torch.mul, kept[..., :-1], mask, out=outputs[..., :-1]))
            backward.insert(0, partial(delta[..., :-1].mul_, mask))
        elif name not in ("relu", "identity"):  # the others change the column of ones
            forward.append(partial(outputs[..., -1].fill_, 1))
        return outputs, forward, backward

    def _bind_loss(self, outputs: Tensor, targets: Tensor) -> list[Operation]:
        """Return the calls that turn the outputs into the gradient of the mean loss."""
        squared = self._recipe.loss == "squared_error"
        row_weights = torch.zeros_like(outputs)  # padding rows keep the weight 0
        for k, feed in enumerate(self._feeds):
            row_weights[k, : feed.batch_rows] = (1 + squared) / feed.batch_rows / outputs.shape[-1]
        sign: list[Operation] = [] if squared else [outputs.sign_]
        return [partial(outputs.sub_, targets), *sign, partial(outputs.mul_, row_weights)]

    def _bind_penalty(self) -> list[Operation]:
        alphas = [feed.run.alpha for feed in self._feeds]
        if not any(alphas):
            return []
        decay = torch.zeros_like(self.gradient)
        for layer in self._recipe.architecture.layers(decay):
            layer[:, :-1] = 2 * self._per_network(alphas)
        return [partial(self.gradient.addcmul_, decay, self._state["weights"])]
