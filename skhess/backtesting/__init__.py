"""Rolling-origin evaluation."""
