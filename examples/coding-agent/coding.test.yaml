tests:
  - name: reads the project
    tool: files__read_text_file
    arguments: {path: src/main.py}
    expect: allow
    rule: coding/project
  - name: edits the project
    tool: files__write_file
    arguments: {path: src/main.py, content: "print(1)"}
    expect: allow
  - name: writes nothing outside it
    tool: shell__bash
    arguments: {command: "echo x > ../notes.txt"}
    expect: deny
    reason: no_permit
  - name: cannot read secrets, even through the folder above
    calls:
      - {tool: shell__bash, arguments: {command: cat secrets/db.txt}, expect: deny, reason: above_cap}
      - {tool: shell__bash, arguments: {command: grep -r password .}, expect: deny, reason: above_cap}
      - {tool: shell__bash, arguments: {command: grep -r password src}, expect: allow}
  - name: asks before editing a workflow
    tool: files__write_file
    arguments: {path: .github/workflows/ci.yml, content: ""}
    expect: hold
    rule: coding/workflows
  - name: asks before deleting or downloading
    calls:
      - {tool: shell__bash, arguments: {command: rm -r build}, expect: hold}
      - {tool: shell__bash, arguments: {command: "curl https://example.com"}, expect: hold}
  - name: pushes only after the tests, and then asks
    calls:
      - {tool: shell__bash, arguments: {command: git push}, expect: deny, rule: coding/test-before-push}
      - {tool: shell__bash, arguments: {command: pytest tests}, expect: allow}
      - {tool: shell__bash, arguments: {command: git push}, expect: hold}
