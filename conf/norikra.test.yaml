tests:
  - name: a quiet minute gives a row of zeros
    until: 2 min
    events:
      - {at: 5s, tag: event.access, repeat: 7, record: {host: a, path: /, status: 200}}
      - {at: 59s, tag: event.access, record: {host: a, path: /gone, status: 404}}
    expect:
      - {query: status_counts, at: 1 min, rows: [{ok: 7, client_errors: 1, server_errors: 0}]}
      - {query: status_counts, at: 2 min, rows: [{ok: 0, client_errors: 0, server_errors: 0}]}

  - name: twenty failed logins from one host raise an alert
    events:
      - {at: 10s, tag: event.access, repeat: 20, record: {host: 203.0.113.9, path: /login, status: 401}}
      - {at: 20s, tag: event.access, repeat: 19, record: {host: 203.0.113.7, path: /login, status: 401}}
      - {at: 30s, tag: event.access, record: {host: 203.0.113.7, path: /login, status: 200}}
    expect:
      - {query: password_guessing, at: 5 min, rows: [{host: 203.0.113.9, attempts: 20}]}
