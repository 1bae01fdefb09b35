"""An upstream that says much is read in slices, and rests between them while others are served."""

SLICE_BYTES = 2**11
SLICE_SECONDS = 0.001


def rest_after(seconds: float) -> float:
    """A flood gets a quarter of the time. The cap is for a slice that was interrupted."""
    return 3 * min(seconds, 0.02)
