tests:
  - name: each service and level gets its own tag
    events:
      - {at: 1s, tag: app.web1, repeat: 2, record: {service: cart, level: info}}
      - {at: 2s, tag: app.web2, record: {service: cart, level: error}}
      - {at: 3s, tag: app.web1, record: {service: user-profile, level: info}}
    expect:
      - {query: levels.svc_cart, tag: stats.svc_cart.info, rows: [{level: info, lines: 2}]}
      - {query: levels.svc_cart, tag: stats.svc_cart.error, rows: [{level: error, lines: 1}]}
      - {query: levels.svc_user_profile, at: 1 min, rows: [{level: info, lines: 1}]}
