"""The decision API's client, for the SDK, the hook and the bridge.

It also installs alone, as `remit_sdk`, so its imports are relative and stay inside it.
"""
