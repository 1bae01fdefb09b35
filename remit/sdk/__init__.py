"""The decision API's client, shared by the SDK, the hook and the bridge."""
