# Many services, one query: each service that logs gets its own counts.
# The raw lines are archived without their credentials.
routes:
  - match: app.**
    target: svc_${record.service}
    exclude: [password, "*_token"]
    outputs: [archive]
  - match: stats.**
    outputs: [statistics]

queries:
  levels:
    targets: svc_*                # a template: one query for each target that matches
    tag: stats.${target}.${record.level}
    sql: |
      SELECT level, count(*) AS lines
      FROM ${target}
      GROUP BY level, TumblingWindow(minute, 1)

outputs:
  archive: {type: file, path: "out/raw/${tag}.%Y%m%d.log"}
  statistics: {type: file, path: out/statistics.log}
