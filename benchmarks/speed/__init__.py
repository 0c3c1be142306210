"""The product timed beside its peers. Run as ``python -m speed [part ...]``."""
