"""Work on the stored audit chain: checkpoints, verifying, exporting, pruning and replaying."""
