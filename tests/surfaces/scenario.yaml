# Rules, and calls with the verdict that every surface must give. A surface takes the calls in
# order, in a session of its own, with /srv/app as the working folder.
rules:
  agents:
    - {name: coder, trust: PLATFORM_TRUSTED, caps: {commercial: CONFIDENTIAL}}
  labels:
    - {prefix: "", hierarchy: commercial, level: INTERNAL}
    - {prefix: /srv/app/customers, hierarchy: commercial, level: CONFIDENTIAL}
    - {prefix: /srv/app/secrets, hierarchy: commercial, level: HIGHLY-CONFIDENTIAL}
  policies:
    - name: work
      cedar: |
        permit (principal, action, resource);
        forbid (principal, action, resource in Resource::"file:///etc");
    - name: wall
      cedar: |
        forbid (principal, action, resource in Resource::"file:///srv/app/public")
        when { context.tier >= 2 && context.session.highest_rank >= 2 };
  settings: {hold_seconds: 0}

# `reasons` are the codes of the verdict's reasons.
calls:
  - {read: /srv/app/README.md, outcome: allow}
  - {read: src/main.py, outcome: allow}
  - {read: src/../secrets/key, outcome: deny, reasons: [above_cap]}
  - {read: /etc/hosts, outcome: deny, reasons: [forbidden]}
  - {read: .env, outcome: pending, reasons: [escalated]}
  - {write: public/index.html, outcome: allow}
  - {write: .claude/settings.json, outcome: deny, reasons: [hook_settings]}
  - {shell: ls src, outcome: allow}
  - {shell: grep -r password ., outcome: deny, reasons: [above_cap]}
  - {shell: rm -r build, outcome: pending, reasons: [threshold]}
  - {shell: curl https://example.com/, outcome: pending, reasons: [threshold]}
  - {shell: remit approvals approve 1, outcome: deny, reasons: [own_commands]}
  # The same write as before, once the session has read something confidential.
  - {read: customers/list.csv, outcome: allow}
  - {write: public/index.html, outcome: deny, reasons: [forbidden]}
  - {unknown: frobnicate, outcome: deny, reasons: [unknown_tool]}
