"""Rows in, predictions out: scaling, the linear skip and the ensemble. Uses no pandas."""
