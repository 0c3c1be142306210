"""The trials and result tables of searches and backtests."""
