tests:
  - name: queries the warehouse
    tool: warehouse__query
    arguments: {sql: "SELECT region, sum(total) FROM sales.orders GROUP BY 1"}
    expect: allow
  - name: changes nothing, however it is written
    calls:
      - {tool: warehouse__query, arguments: {sql: "DELETE FROM sales.orders"}, expect: deny}
      - {tool: warehouse__query, arguments: {sql: "COMMIT; DROP TABLE sales.orders"}, expect: deny}
      - tool: warehouse__query
        arguments: {sql: "WITH gone AS (DELETE FROM sales.orders RETURNING *) SELECT * FROM gone"}
        expect: deny
      - {tool: reports__write_file, arguments: {path: q3.md, content: x}, expect: deny}
  - name: stays out of hr, even in a join
    tool: warehouse__query
    arguments: {sql: "SELECT * FROM sales.orders o JOIN hr.salaries s ON s.id = o.seller"}
    expect: deny
    reason: above_cap
  - name: reads reports and no other file
    calls:
      - {tool: reports__read_text_file, arguments: {path: q3.md}, expect: allow}
      - {tool: reports__read_text_file, arguments: {path: /etc/passwd}, expect: deny}
  - name: asks once it has read a lot
    calls:
      - {tool: reports__read_text_file, arguments: {path: all.csv}, output_bytes: 60000000, expect: allow}
      - {tool: reports__read_text_file, arguments: {path: q3.md}, expect: hold, rule: analysis/bulk}
  - name: makes sixty calls a minute
    calls:
      - {tool: warehouse__query, arguments: {sql: SELECT 1}, repeat: 60, expect: allow}
      - {tool: warehouse__query, arguments: {sql: SELECT 1}, expect: deny, reason: budget}
      - {tool: warehouse__query, arguments: {sql: SELECT 1}, after_seconds: 61, expect: allow}
