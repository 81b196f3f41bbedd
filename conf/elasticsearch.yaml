# A row for each page and minute goes to Elasticsearch, instead of every request.
# A record that comes late overwrites its row.
routes:
  - match: nginx.access
    target: access
    include: [path, status, request_time]
  - match: stats.**
    outputs: [search]

targets:
  access:
    fields: {status: integer, request_time: float}

queries:
  pages:
    tag: stats.pages
    sql: |
      SELECT path, count(*) AS hits, count(*) FILTER (WHERE status >= 500) AS errors,
             avg(request_time) AS mean_time, percentile(request_time, 99) AS p99_time
      FROM access
      GROUP BY path, TumblingWindow(minute, 1)

outputs:
  search:
    type: elasticsearch
    hosts: ["${env:ELASTICSEARCH_URL:-http://127.0.0.1:9200}"]
    index: stats-%Y.%m.%d
    # user: sidecar
    # password: ${file:${env:CREDENTIALS_DIRECTORY}/elasticsearch}
