import sys
from importlib import import_module

for part in sys.argv[1:] or [
    "training",
    "traces",
    "spectrum",
    "search",
    "forecasting",
    "growth",
    "startup",
]:
    import_module(f"speed.{part}").main()
