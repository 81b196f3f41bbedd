# Run with: sidecar test conf/demo.test.yaml
tests:
  - name: counts requests, errors and clients
    events:
      - {at: 100ms, tag: event.www, repeat: 3, record: {host: a, path: /, status: 200, reqtime: 0.01}}
      - {at: 1s, tag: event.www, record: {host: b, path: /cart, status: "500", reqtime: 0.4}}
    expect:
      - query: traffic
        at: 2s
        tag: data.traffic
        rows: [{requests: 4, errors: 1, clients: 2}]
      - query: top_pages
        at: 4s
        rows:
          - {path: /, hits: 3, p95: 0.01}
          - {path: /cart, hits: 1, p95: 0.4}
      - {query: failing_pages, rows: []}

  - name: alerts on ten failures of one page
    events:
      - {at: 1s, tag: event.www, repeat: 10, record: {host: a, path: /checkout, status: 503, reqtime: 3.0}}
      - {tag: event.www, repeat: 9, record: {host: a, path: /cart, status: 503, reqtime: 3.0}}
    expect:
      - query: failing_pages
        rows: [{path: /checkout, failures: 10, slowest: 3.0}]
