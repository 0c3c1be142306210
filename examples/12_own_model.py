"""
How curved is my own torch model?
=================================

:func:`~skhess.hessian_traces` takes any twice-differentiable module. This one has a convolution,
a LayerNorm and a residual block. The baseline is the same module before training.
"""

import copy

import matplotlib.pyplot as plt
import torch
from torch import nn

from skhess import hessian_spectrum, hessian_traces, make_windows, measure_curvature
from skhess.datasets import load_sunspots
from skhess.plot import SpectrumDisplay, TracesDisplay


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv1d(1, 2, 3), nn.LayerNorm(20)
        self.block, self.head = nn.Linear(20, 20), nn.Linear(20, 1)

    def forward(self, windows):
        features = self.norm(self.convolution(windows.unsqueeze(1)).flatten(1))
        return self.head(features + self.block(features).tanh()).squeeze(1)


torch.manual_seed(0)
X, y = make_windows(load_sunspots() / 50 - 1, lags=12)
network = Network()
initial = copy.deepcopy(network)
print("untrained:", hessian_traces(network, X, y))

inputs, targets = torch.tensor(X.to_numpy("float32")), torch.tensor(y.to_numpy("float32"))
optimizer = torch.optim.Adam(network.parameters(), 0.01)
for _ in range(300):
    optimizer.zero_grad()
    nn.functional.mse_loss(network(inputs), targets).backward()
    optimizer.step()

traces = hessian_traces(network, X, y, n_eigenvalues=1)
print("trained:  ", traces)
print(
    f"the sharpest direction holds {traces.weight_eigenvalues[0] / traces.weight:.0%} of the trace"
)
TracesDisplay(traces).plot()
plt.show()

# %%
# For a module too large to be exact, the result is an estimate that says so. Asking for one here
# shows how close it comes.

hessian_traces(network, X, y, exact=False)

# %%
# Most eigenvalues lie near zero, and a few stand far out.

SpectrumDisplay(hessian_spectrum(network, X, y)).plot()
plt.show()

# %%
# The expected error ranks your own models as it does a forecaster's.

for name, module, start in [("untrained", initial, None), ("trained", network, initial)]:
    found = measure_curvature(module, X, y, initial=start)
    print(f"{name}: train MSE {found.train_error:.3f}, expected error {found.expected_error:.3f}")
