"""Cedar: parsed and decided by the real engine, with a tree of our own in between."""
