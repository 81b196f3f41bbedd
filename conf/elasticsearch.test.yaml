tests:
  - name: nginx's numbers may be text, and "-" is no time
    events:
      - {at: 1s, tag: nginx.access, record: {path: /, status: "200", request_time: "0.100"}}
      - {at: 2s, tag: nginx.access, record: {path: /, status: "502", request_time: "0.300"}}
      - {at: 3s, tag: nginx.access, record: {path: /, status: "499", request_time: "-"}}
    expect:
      - query: pages
        at: 1 min
        rows: [{path: /, hits: 3, errors: 1, mean_time: 0.2, p99_time: 0.3}]
