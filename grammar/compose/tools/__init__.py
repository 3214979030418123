"""Tool calls: the constraint, and how each family of models writes them."""
