"""Fitting and using a model on a table: joins `table`, `network` and `curvature`."""
