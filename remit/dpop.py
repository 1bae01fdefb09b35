"""The public name of the SDK's DPoP key."""

from remit.sdk.dpop import Key

__all__ = ["Key"]
