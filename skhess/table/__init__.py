"""Tables of windows: their columns, scaling, linear fits and held-out blocks. NumPy only."""
