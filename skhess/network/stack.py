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
from skhess.network.architecture import forward
from skhess.network.batches import BatchSampler
from skhess.network.hardware import Operation, bind_matmul
from skhess.network.solvers import SOLVER_STATE, bind_update

#: The weight of the latest step in the moving average of the weights.
AVERAGING_RATE = 1 / 32

_VALUES_GATHERED_AT_ONCE = 2**20


class Stack:
    """The weights, solver state and buffers of networks whose runs share a `stack_key`."""

    def __init__(self, samplers: Sequence[BatchSampler], weights: Tensor) -> None:
        self._samplers, run = list(samplers), samplers[0].run
        self._settings, self._architecture = run.settings, run.architecture
        self._averaged = run.averaged
        solver_state = SOLVER_STATE[run.settings.solver]
        self._state = {name: torch.zeros_like(weights) for name in solver_state}
        self._state["weights"] = weights.clone()
        if self._averaged:
            self._state["average"] = weights.clone()
        self._step = torch.zeros((), dtype=torch.float32, device=weights.device)
        self._lay_out()

    @property
    def weights(self) -> Tensor:
        return self._state["average" if self._averaged else "weights"]

    def keep(self, networks: list[int]) -> None:
        """Go on with these networks only."""
        self._samplers = [self._samplers[k] for k in networks]
        self._state = {name: buffer[networks] for name, buffer in self._state.items()}
        self._lay_out()

    def advance(self, steps: int) -> None:
        """Take training steps, none of which waits for the device."""
        per_step = self._batch.numel() + (0 if self._mask is None else self._mask.numel())
        at_once = max(1, _VALUES_GATHERED_AT_ONCE // per_step)
        load, operations = self._batch.copy_, self._operations
        for done in range(0, steps, at_once):
            count = min(at_once, steps - done)
            batches = self._gather(
                self._batch, [sampler.batches(count) for sampler in self._samplers]
            )
            if self._mask is not None:
                masks = self._gather(
                    self._mask, [sampler.masks(count) for sampler in self._samplers]
                )
                masks *= self._per_network(
                    [1 / (1 - sampler.run.settings.dropout) for sampler in self._samplers]
                )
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
        rows = max(sampler.batch_rows for sampler in self._samplers)
        return self.weights.new_zeros(len(self._samplers), rows, width)

    def _lay_out(self) -> None:
        settings, weights = self._settings, self._state["weights"]
        sizes = self._architecture.sizes
        self.gradient = torch.zeros_like(weights)
        self._batch = self._buffer(sizes[0] + 1 + self._architecture.n_targets)
        dropout = any(sampler.run.settings.dropout for sampler in self._samplers)
        self._mask = self._buffer(sum(sizes[1:-1])) if dropout else None
        rates = [sampler.run.settings.learning_rate for sampler in self._samplers]
        self._operations = [
            *self._bind_sharpness(self._bind_passes()),
            *self._bind_penalty(),
            *bind_update(
                settings.solver, settings.momentum, rates, self._state, self.gradient, self._step
            ),
        ]
        if self._averaged:
            self._operations.append(partial(self.weights.lerp_, weights, AVERAGING_RATE))

    def _bind_passes(self) -> list[Operation]:
        """Return the forward and the backward pass, which leave the loss's `gradient`."""
        architecture, sizes = self._architecture, self._architecture.sizes
        layers = architecture.layers(self._state["weights"])
        gradients = architecture.layers(self.gradient)
        trained = slice(None) if architecture.bias else slice(-1)  # without the row of biases
        first_units = list(accumulate(sizes[1:-1], initial=0))
        # The loss's gradient in each layer's sums. The last also holds the outputs at first.
        deltas = [self._buffer(width + 1) for width in sizes[1:-1]] + [self._buffer(sizes[-1])]
        forward_calls: list[Operation] = []
        backward_calls: list[Operation] = []

        def linear(inputs: Tensor, depth: int) -> Tensor:
            layer, width = layers[depth], sizes[depth + 1]
            sums = deltas[depth] if depth == len(layers) - 1 else self._buffer(width + 1)
            delta = deltas[depth][..., :width]
            forward_calls.append(bind_matmul(inputs, layer, sums[..., :width]))
            calls = [bind_matmul(inputs[..., trained].mT, delta, gradients[depth][:, trained])]
            if depth:
                calls.append(bind_matmul(delta, layer.mT, deltas[depth - 1]))
            backward_calls[:0] = calls
            return sums

        def activate(sums: Tensor, depth: int) -> Tensor:
            outputs, ahead, back = self._bind_activation(sums, deltas[depth], first_units[depth])
            forward_calls.extend(ahead)
            backward_calls[:0] = back
            return outputs

        inputs, targets = self._batch.tensor_split([sizes[0] + 1], 2)
        outputs = forward(range(len(layers)), inputs, linear, activate)
        return forward_calls + self._bind_loss(outputs, targets) + backward_calls

    def _bind_activation(
        self, sums: Tensor, delta: Tensor, first_unit: int
    ) -> tuple[Tensor, list[Operation], list[Operation]]:
        """Return a hidden layer's output, and its calls in the forward and the backward pass."""
        name = self._architecture.activation
        activation = ACTIVATIONS[name]
        outputs = torch.ones_like(sums) if activation.needs_input else sums
        outputs[..., -1] = 1
        ahead: list[Operation] = [
            partial(activation.apply, sums, out=outputs)
            if activation.needs_input
            else partial(activation.apply, sums)
        ]
        back: list[Operation] = [partial(activation.backward, delta, sums, grad_input=delta)]
        if self._mask is not None:
            mask = self._mask[..., first_unit : first_unit + sums.shape[-1] - 1]
            kept, outputs = outputs, torch.ones_like(sums)
            ahead.append(partial(torch.mul, kept[..., :-1], mask, out=outputs[..., :-1]))
            back.insert(0, partial(delta[..., :-1].mul_, mask))
        elif name not in ("relu", "identity"):  # the others change the column of ones
            ahead.append(partial(outputs[..., -1].fill_, 1))
        return outputs, ahead, back

    def _bind_loss(self, outputs: Tensor, targets: Tensor) -> list[Operation]:
        """Return the calls that turn the outputs into the gradient of the mean loss."""
        row_weights = torch.zeros_like(outputs)  # padding rows keep the weight 0
        for k, sampler in enumerate(self._samplers):
            row_weights[k, : sampler.batch_rows] = 1 / sampler.batch_rows / targets.shape[-1]
        return self._settings.loss.bind_gradient(outputs, targets, row_weights)

    def _bind_sharpness(self, passes: list[Operation]) -> list[Operation]:
        """Take the gradient again, a step uphill: sharpness-aware minimisation (Foret et al.)."""
        if not self._settings.sharpness:
            return passes
        weights, gradient = self._state["weights"], self.gradient
        radii = self._per_network([each.run.settings.sharpness for each in self._samplers])[:, 0]
        start, norm = torch.empty_like(weights), torch.empty_like(radii)
        return [
            *passes,
            partial(start.copy_, weights),
            partial(torch.linalg.vector_norm, gradient, dim=1, keepdim=True, out=norm),
            partial(norm.clamp_, min=torch.finfo(norm.dtype).eps),
            partial(norm.div_, radii),
            partial(weights.addcdiv_, gradient, norm),
            *passes,
            partial(weights.copy_, start),
        ]

    def _bind_penalty(self) -> list[Operation]:
        alphas = [sampler.run.settings.alpha for sampler in self._samplers]
        if not any(alphas):
            return []
        decay = torch.zeros_like(self.gradient)
        for layer in self._architecture.layers(decay):
            layer[:, :-1] = 2 * self._per_network(alphas)
        return [partial(self.gradient.addcmul_, decay, self._state["weights"])]
