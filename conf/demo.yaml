# What `sidecar demo` runs: access logs in, a few lines of statistics out.
inputs:
  - {type: forward, port: "${env:SIDECAR_PORT:-24225}"}
api: {port: "${env:SIDECAR_API_PORT:-26578}", rpc_port: "${env:SIDECAR_RPC_PORT:-26571}"}  # and the console

routes:
  - match: event.**               # the tag event.www feeds the target www
    remove_tag_prefix: event
    target: ${tag}
  - match: data.** alert.**       # the queries' results
    outputs: [screen, archive]

targets:
  www:
    fields: {status: integer, size: integer, reqtime: float}

queries:
  traffic:
    tag: data.traffic
    sql: |
      SELECT count(*) AS requests,
             count(*) FILTER (WHERE status >= 500) AS errors,
             count(DISTINCT host) AS clients
      FROM www
      GROUP BY TumblingWindow(second, 2)

  top_pages:
    tag: data.top_pages
    sql: |
      SELECT path, count(*) AS hits, percentile(reqtime, 95) AS p95
      FROM www
      GROUP BY path, TumblingWindow(second, 4)
      ORDER BY hits DESC
      LIMIT 3

  failing_pages:
    tag: alert.failing_pages
    sql: |
      SELECT path, count(*) AS failures, max(reqtime) AS slowest
      FROM www
      WHERE status >= 500
      GROUP BY path, TumblingWindow(second, 4)
      HAVING count(*) >= 10

outputs:
  screen: {type: stdout}
  archive: {type: file, path: out/results.log}
