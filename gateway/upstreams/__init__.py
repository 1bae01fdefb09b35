"""The servers behind the gateway: transports, protocol eras, private connections and health."""
