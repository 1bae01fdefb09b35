"""The reasons that `decide` collects."""
