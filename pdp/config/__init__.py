"""A tenant's configuration: its shape, its validation and its compiled form."""
