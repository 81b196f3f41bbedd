# Raises an alert for each minute in which a host that has been logging says nothing.
routes:
  - match: syslog.**
    target: syslog
    include: [host]
  - match: alert.**
    outputs: [alerts]

queries:
  silent_hosts:
    tag: alert.silent_host
    zero_rows: 10 min             # after this long a silent host is forgotten
    sql: |
      SELECT host, window_start() AS since
      FROM syslog
      GROUP BY host, TumblingWindow(minute, 1)
      HAVING count(*) = 0

outputs:
  alerts: {type: file, path: out/alerts.log}
