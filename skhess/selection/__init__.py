"""The parts of `HessianSearchCV`: running its trials, and tabulating them."""
