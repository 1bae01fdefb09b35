"""The MCP endpoint that agents connect to. Start reading at `endpoint`, then `calls`."""
