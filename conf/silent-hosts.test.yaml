tests:
  - name: the host that stops is named, and the one that goes on is not
    until: 130s
    events:
      - {at: 5s, tag: syslog.kern, record: {host: web1}}
      - {at: 6s, tag: syslog.kern, record: {host: web2}}
      - {at: 70s, tag: syslog.cron, record: {host: web1}}
    expect:
      - query: silent_hosts
        at: 2 min
        rows: [{host: web2, since: "2026-01-01T00:01:00.000Z"}]
