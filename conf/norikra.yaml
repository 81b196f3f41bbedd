# Norikra's queries and groups, unchanged. Results return to fluentd, or wait for the fetch calls.
api:                              # Norikra's RPC on 26571 and its JSON API on 26578

routes:
  - match: event.**
    remove_tag_prefix: event
    target: ${tag}
  - match: norikra.**
    outputs: [fluentd]

targets:
  access:
    fields: {status: integer}

queries:
  status_counts:
    tag: norikra.status_counts
    sql: |
      SELECT count(1, status BETWEEN 200 AND 299) AS ok,
             count(1, status BETWEEN 400 AND 499) AS client_errors,
             count(1, status >= 500) AS server_errors
      FROM access.win:time_batch(1 min, 0L)

  failed_logins:
    group: LOOPBACK(failures)     # its rows become records of the target failures
    sql: SELECT host FROM access WHERE path = '/login' AND status = 401

  password_guessing:
    group: alerts                 # no route takes its tag: `norikra-client event sweep alerts` does
    sql: |
      SELECT host, count(*) AS attempts
      FROM failures.win:time_batch(5 min, 0L)
      GROUP BY host
      HAVING count(*) >= 20

outputs:
  fluentd:
    type: forward
    servers: [{host: 127.0.0.1, port: 24224}]
