# A support agent that can refund, within limits. Point `url` at your shop's server and rename the tools.
people:
  - {id: owner, roles: [admin], groups: [support]}

upstreams:
  - name: shop
    url: ${SHOP_URL:-http://127.0.0.1:9000/mcp}
    tools:
      # Customers write tickets, so what they say is not to be trusted.
      get_ticket: {tier: READ_ONLY, untrusted_output: true}
      get_order: {tier: READ_ONLY}
      reply: {tier: INTERNAL_MODIFY, arguments: {body: text}}
      send_email: {tier: EXTERNAL_COMMS, arguments: {to: email, body: text}}
      refund: {tier: INTERNAL_MODIFY, cost_argument: amount}

agents:
  - name: support
    trust: CERTIFIED
    escalate_at: DESTRUCTIVE
    tools: [shop__get_ticket, shop__get_order, shop__reply, shop__send_email, shop__refund]
    caps: none
    # Many small refunds add up.
    budget: {spend: 1000}
    daily: {spend: 5000}

policies:
  - {name: support, description: Serve customers and refund within limits., file: support.cedar}
