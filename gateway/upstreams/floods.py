"""An upstream that says much is read in slices, and rests between them while others are served."""

from remit.host.rests import Rests

SLICE_BYTES = 2**11
SLICE_SECONDS = 0.001

rest_after = Rests(parts=4).after
