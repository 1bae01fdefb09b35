# An analyst that can look at the warehouse and change nothing.
people:
  - {id: owner, roles: [admin], groups: [analysts]}

upstreams:
  - name: warehouse
    command: [npx, -y, "@modelcontextprotocol/server-postgres", "${WAREHOUSE_URL:-postgresql://localhost/warehouse}"]
    profile: postgres
  - name: reports
    command: [npx, -y, "@modelcontextprotocol/server-filesystem", /srv/reports]
    cwd: /srv/reports
    profile: filesystem

agents:
  - name: analyst
    # This alone keeps it to reading, whatever a policy permits later.
    trust: UNVERIFIED
    tools: [warehouse__query, reports__*]
    caps: {commercial: CONFIDENTIAL}
    budget: {calls_per_minute: 60}

labels:
  - {prefix: "", hierarchy: commercial, level: INTERNAL}
  - {prefix: "table:hr", hierarchy: commercial, level: HIGHLY-CONFIDENTIAL}

policies:
  - {name: analysis, description: Read the warehouse and the reports., file: analysis.json}
