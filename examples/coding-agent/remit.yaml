# A coding agent in one project. Replace /srv/app with yours, here and in the policies.
people:
  - {id: owner, roles: [admin], groups: [developers]}

upstreams:
  - name: files
    command: [npx, -y, "@modelcontextprotocol/server-filesystem", /srv/app]
    cwd: /srv/app
    profile: filesystem
  # Add the `command` or `url` of a server whose `bash` tool runs a command line.
  - name: shell
    cwd: /srv/app
    profile: shell

agents:
  - name: coder
    trust: PLATFORM_TRUSTED
    escalate_at: EXTERNAL_COMMS
    tools: [files__*, shell__bash]
    caps: {commercial: CONFIDENTIAL}
    budget: {calls: 5000, calls_per_tier: {DESTRUCTIVE: 20}}

labels:
  - {prefix: "", hierarchy: commercial, level: INTERNAL}
  - {prefix: /srv/app/secrets, hierarchy: commercial, level: HIGHLY-CONFIDENTIAL}

policies:
  - {name: coding, description: Work in the project., file: coding.cedar}
