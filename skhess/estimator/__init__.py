"""What joins scikit-learn's conventions to the inner packages."""
