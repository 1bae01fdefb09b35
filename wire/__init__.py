"""MCP on the wire, shared by the gateway and the bridge."""
