rule_files: [alerts.yml]

tests:
  - name: brief or harmless trouble never fires
    interval: 1m
    input_series:
      - series: 'up{job="hrw-proxy",instance="a"}'
        values: 1 1 0 1x27
      - series: 'hrw_pool_backends{job="hrw-proxy",instance="a",pool="cache"}'
        values: 2x30
      - series: 'hrw_pool_backends{job="hrw-proxy",instance="b",pool="cache"}'
        values: 2x30
      - series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="x"}'
        values: 1x30
      - series: 'hrw_backend_draining{job="hrw-proxy",instance="a",pool="cache",backend="x"}'
        values: 0x30
      - series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="drained"}'
        values: 0x30
      - series: 'hrw_backend_draining{job="hrw-proxy",instance="a",pool="cache",backend="drained"}'
        values: 1x30
      - series: 'hrw_rejected_connections_total{job="hrw-proxy",instance="a",listener="l",reason="no_data"}'
        values: 0+600x30
      - series: 'hrw_rejected_connections_total{job="hrw-proxy",instance="a",listener="l",reason="no_backend"}'
        values: 0x5 9x24
      - series: 'hrw_rejected_connections_total{job="hrw-proxy",instance="a",listener="l",reason="key_too_long"}'
        values: 0+6x30
      - series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="cache"}'
        values: 104505790223335x30
      - series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="cache"}'
        values: 7x2 104505790223335x27
      - series: 'hrw_backend_connections_total{job="hrw-proxy",instance="a",pool="cache",backend="x",placed="home"}'
        values: 0+600x30
      - series: 'hrw_backend_connections_total{job="hrw-proxy",instance="a",pool="cache",backend="x",placed="overflow"}'
        values: 0+60x30
      - series: 'hrw_open_connections{job="hrw-proxy",instance="a"}'
        values: 700x30
      - series: 'hrw_max_connections{job="hrw-proxy",instance="a"}'
        values: 1000x30
      - series: 'hrw_local_errors_total{job="hrw-proxy",instance="a",operation="pipe"}'
        values: 0+60x30
      - series: 'hrw_local_errors_total{job="hrw-proxy",instance="a",operation="connect"}'
        values: 0x30
      - series: 'hrw_config_last_reload_successful{job="hrw-proxy",instance="a"}'
        values: 1 0 0 1x27
      - series: 'hrw_dns_failures_total{job="hrw-proxy",instance="a"}'
        values: 0x2 3x27
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: lasting trouble fires the rules
    interval: 1m
    input_series:
      - series: 'up{job="hrw-proxy",instance="a"}'
        values: 0x30
      - series: 'hrw_pool_backends{job="hrw-proxy",instance="a",pool="cache"}'
        values: 2x30
      - series: 'hrw_pool_backends{job="hrw-proxy",instance="b",pool="cache"}'
        values: 0x30
      - series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="x"}'
        values: 0x30
      - series: 'hrw_backend_draining{job="hrw-proxy",instance="a",pool="cache",backend="x"}'
        values: 0x30
      - series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="drained"}'
        values: 0x30
      - series: 'hrw_backend_draining{job="hrw-proxy",instance="a",pool="cache",backend="drained"}'
        values: 1x30
      - series: 'hrw_rejected_connections_total{job="hrw-proxy",instance="a",listener="l",reason="no_data"}'
        values: 0+600x30
      - series: 'hrw_rejected_connections_total{job="hrw-proxy",instance="a",listener="l",reason="no_backend"}'
        values: 0+9x30
      - series: 'hrw_rejected_connections_total{job="hrw-proxy",instance="a",listener="l",reason="key_too_long"}'
        values: 0+600x30
      - series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="cache"}'
        values: 104505790223335x30
      - series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="cache"}'
        values: 104505790223336x30
      - series: 'hrw_backend_connections_total{job="hrw-proxy",instance="a",pool="cache",backend="x",placed="home"}'
        values: 0+600x30
      - series: 'hrw_backend_connections_total{job="hrw-proxy",instance="a",pool="cache",backend="x",placed="overflow"}'
        values: 0+400x30
      - series: 'hrw_open_connections{job="hrw-proxy",instance="a"}'
        values: 900x30
      - series: 'hrw_max_connections{job="hrw-proxy",instance="a"}'
        values: 1000x30
      - series: 'hrw_local_errors_total{job="hrw-proxy",instance="a",operation="pipe"}'
        values: 0+60x30
      - series: 'hrw_local_errors_total{job="hrw-proxy",instance="a",operation="connect"}'
        values: 0+60x30
      - series: 'hrw_config_last_reload_successful{job="hrw-proxy",instance="a"}'
        values: 0x30
      - series: 'hrw_dns_failures_total{job="hrw-proxy",instance="a"}'
        values: 0+12x30
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HrwProxyDown",instance="a"}', value: 1 }
          - { labels: '{alertname="HrwPoolDown",instance="a",pool="cache"}', value: 1 }
          - { labels: '{alertname="HrwPoolDown",instance="b",pool="cache"}', value: 1 }
          - { labels: '{alertname="HrwBackendDown",pool="cache",backend="x"}', value: 1 }
          - { labels: '{alertname="HrwClientsRefused",reason="no_backend"}', value: 1 }
          - { labels: '{alertname="HrwBadHeaders",listener="l"}', value: 1 }
          - { labels: '{alertname="HrwReplicasDisagree",pool="cache"}', value: 1 }
          - { labels: '{alertname="HrwOverflowHigh",pool="cache"}', value: 1 }
          - { labels: '{alertname="HrwConnectionsNearLimit",instance="a"}', value: 1 }
          - { labels: '{alertname="HrwLocalShortage",instance="a",operation="connect"}', value: 1 }
          - { labels: '{alertname="HrwReloadRefused",instance="a"}', value: 1 }
          - { labels: '{alertname="HrwDnsFailing",instance="a"}', value: 1 }

  - name: replicas that differ only in addresses or mode
    interval: 1m
    input_series:
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="pinned"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="a",pool="pinned"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="a",pool="pinned"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="pinned"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="b",pool="pinned"}', values: 204505790223336x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="b",pool="pinned"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="mixed"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="a",pool="mixed"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="a",pool="mixed"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="mixed"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="b",pool="mixed"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="b",pool="mixed"}', values: 0x30 }
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (count_over_time(ALERTS{alertstate="firing"}[30m])) > bool 0
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HrwReplicaAddressesDiffer",pool="pinned"}', value: 1 }
          - { labels: '{alertname="HrwReplicaModesDiffer",pool="mixed"}', value: 1 }

  - name: addresses may differ between networks, in bounded mode and for a moment
    interval: 1m
    input_series:
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="nat",network="inside"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="a",pool="nat",network="inside"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="a",pool="nat",network="inside"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="nat",network="outside"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="b",pool="nat",network="outside"}', values: 204505790223336x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="b",pool="nat",network="outside"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="bounded"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="a",pool="bounded"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="a",pool="bounded"}', values: 0x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="bounded"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="b",pool="bounded"}', values: 204505790223336x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="b",pool="bounded"}', values: 0x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="moved"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="a",pool="moved"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="a",pool="moved"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="moved"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="b",pool="moved"}', values: 9x2 204505790223335x27 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="b",pool="moved"}', values: 1x30 }
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (count_over_time(ALERTS{alertstate="firing"}[30m])) > bool 0
        eval_time: 30m
        exp_samples: []

  - name: other members raise one alert, in whichever networks
    interval: 1m
    input_series:
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="cache",network="inside"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="a",pool="cache",network="inside"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="a",pool="cache",network="inside"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="b",pool="cache",network="inside"}', values: 8x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="b",pool="cache",network="inside"}', values: 204505790223336x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="b",pool="cache",network="inside"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="a",pool="wide",network="inside"}', values: 7x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="a",pool="wide",network="inside"}', values: 204505790223335x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="a",pool="wide",network="inside"}', values: 1x30 }
      - { series: 'hrw_pool_membership_fingerprint{job="hrw-proxy",instance="c",pool="wide",network="outside"}', values: 8x30 }
      - { series: 'hrw_pool_address_fingerprint{job="hrw-proxy",instance="c",pool="wide",network="outside"}', values: 204505790223336x30 }
      - { series: 'hrw_pool_pinned{job="hrw-proxy",instance="c",pool="wide",network="outside"}', values: 1x30 }
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (count_over_time(ALERTS{alertstate="firing"}[30m])) > bool 0
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HrwReplicasDisagree",pool="cache"}', value: 1 }
          - { labels: '{alertname="HrwReplicasDisagree",pool="wide"}', value: 1 }

  - name: traffic is judged against the share, by keys where they are known, and not when nearly idle
    interval: 1m
    input_series:
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="relay",backend="x"}', values: 0.5x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="relay",backend="x"}', values: 0+9000000x60 }
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="relay",backend="y"}', values: 0.5x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="relay",backend="y"}', values: 0+1000000x60 }
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="weighted",backend="x"}', values: 0.9x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="weighted",backend="x"}', values: 0+9000000x60 }
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="weighted",backend="y"}', values: 0.1x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="weighted",backend="y"}', values: 0+1000000x60 }
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="idle",backend="x"}', values: 0.5x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="idle",backend="x"}', values: 0+9000x60 }
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="idle",backend="y"}', values: 0.5x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="idle",backend="y"}', values: 0+1000x60 }
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="routed",backend="x"}', values: 0.5x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="routed",backend="x"}', values: 0+9000000x60 }
      - { series: 'hrw_backend_sent_keys_total{job="hrw-proxy",instance="a",pool="routed",backend="x"}', values: 0+6000x60 }
      - { series: 'hrw_backend_traffic_share{job="hrw-proxy",instance="a",pool="routed",backend="y"}', values: 0.5x60 }
      - { series: 'hrw_backend_bytes_total{job="hrw-proxy",instance="a",pool="routed",backend="y"}', values: 0+1000000x60 }
      - { series: 'hrw_backend_sent_keys_total{job="hrw-proxy",instance="a",pool="routed",backend="y"}', values: 0+54000x60 }
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (count_over_time(ALERTS{alertstate="firing"}[60m])) > bool 0
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HrwBackendOverShare",pool="relay",backend="x"}', value: 1 }
          - { labels: '{alertname="HrwBackendOverShare",pool="routed",backend="y"}', value: 1 }

  - name: a backend is slow or failing only if that lasts, it is up, and most replicas agree
    interval: 1m
    input_series:
      - { series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="stalling"}', values: 1x60 }
      - { series: 'hrw_backend_slowest_answer_seconds{job="hrw-proxy",instance="a",pool="cache",backend="stalling"}', values: 0.3x60 }
      - { series: 'hrw_backend_errors_total{job="hrw-proxy",instance="a",pool="cache",backend="stalling"}', values: 0x60 }
      - { series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="failing"}', values: 1x60 }
      - { series: 'hrw_backend_slowest_answer_seconds{job="hrw-proxy",instance="a",pool="cache",backend="failing"}', values: 0.001x60 }
      - { series: 'hrw_backend_errors_total{job="hrw-proxy",instance="a",pool="cache",backend="failing"}', values: 0+30x60 }
      - { series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="once"}', values: 1x60 }
      - { series: 'hrw_backend_slowest_answer_seconds{job="hrw-proxy",instance="a",pool="cache",backend="once"}', values: 0.001x9 2 2 0.001x48 }
      - { series: 'hrw_backend_errors_total{job="hrw-proxy",instance="a",pool="cache",backend="once"}', values: 0x9 500x50 }
      - { series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="dead"}', values: 1x9 0x50 }
      - { series: 'hrw_backend_slowest_answer_seconds{job="hrw-proxy",instance="a",pool="cache",backend="dead"}', values: 0.001x9 1x50 }
      - { series: 'hrw_backend_errors_total{job="hrw-proxy",instance="a",pool="cache",backend="dead"}', values: 0x9 0+60x50 }
      - { series: 'hrw_backend_slowest_answer_seconds{job="hrw-proxy",instance="a",pool="cache",backend="far"}', values: 0.5x60 }
      - { series: 'hrw_backend_slowest_answer_seconds{job="hrw-proxy",instance="b",pool="cache",backend="far"}', values: 0.001x60 }
      - { series: 'hrw_backend_slowest_answer_seconds{job="hrw-proxy",instance="c",pool="cache",backend="far"}', values: 0.001x60 }
      - { series: 'hrw_backend_up{job="hrw-proxy",instance="a",pool="cache",backend="far"}', values: 1x60 }
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (count_over_time(ALERTS{alertstate="firing"}[60m])) > bool 0
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HrwBackendErrors",pool="cache",backend="failing"}', value: 1 }
          - { labels: '{alertname="HrwBackendSlow",pool="cache",backend="stalling"}', value: 1 }

  - name: requests that keep failing and a hit ratio that falls, but not one that was always low
    interval: 1m
    input_series:
      - { series: 'hrw_pool_requested_keys_total{job="hrw-proxy",instance="a",pool="failing",operation="read"}', values: 0+60000x60 }
      - { series: 'hrw_pool_failed_requests_total{job="hrw-proxy",instance="a",pool="failing",reason="timeout"}', values: 0+1200x60 }
      - { series: 'hrw_pool_requested_keys_total{job="hrw-proxy",instance="a",pool="rare",operation="read"}', values: 0+60000x60 }
      - { series: 'hrw_pool_failed_requests_total{job="hrw-proxy",instance="a",pool="rare",reason="timeout"}', values: 0+60x60 }
      - { series: 'hrw_pool_requested_keys_total{job="hrw-proxy",instance="a",pool="burst",operation="read"}', values: 0+60000x60 }
      - { series: 'hrw_pool_failed_requests_total{job="hrw-proxy",instance="a",pool="burst",reason="timeout"}', values: 0x9 90000x50 }
      - { series: 'hrw_pool_lookups_total{job="hrw-proxy",instance="a",pool="falling",result="hit"}', values: 0+54000x39 2130000+24000x20 }
      - { series: 'hrw_pool_lookups_total{job="hrw-proxy",instance="a",pool="falling",result="miss"}', values: 0+6000x39 270000+36000x20 }
      - { series: 'hrw_pool_lookups_total{job="hrw-proxy",instance="a",pool="low",result="hit"}', values: 0+12000x60 }
      - { series: 'hrw_pool_lookups_total{job="hrw-proxy",instance="a",pool="low",result="miss"}', values: 0+48000x60 }
      - { series: 'hrw_pool_lookups_total{job="hrw-proxy",instance="a",pool="idle",result="hit"}', values: 0+54x39 2130+24x20 }
      - { series: 'hrw_pool_lookups_total{job="hrw-proxy",instance="a",pool="idle",result="miss"}', values: 0+6x39 270+36x20 }
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (count_over_time(ALERTS{alertstate="firing"}[60m])) > bool 0
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HrwHitRatioFalling",pool="falling"}', value: 1 }
          - { labels: '{alertname="HrwRequestsFailing",pool="failing"}', value: 1 }

  - name: many connections stay away from home
    interval: 1m
    input_series:
      - { series: 'hrw_backend_away_connections{job="hrw-proxy",instance="a",pool="away",backend="x"}', values: 40x60 }
      - { series: 'hrw_backend_active_connections{job="hrw-proxy",instance="a",pool="away",backend="x"}', values: 100x60 }
      - { series: 'hrw_backend_away_connections{job="hrw-proxy",instance="a",pool="few",backend="x"}', values: 4x60 }
      - { series: 'hrw_backend_active_connections{job="hrw-proxy",instance="a",pool="few",backend="x"}', values: 5x60 }
      - { series: 'hrw_backend_away_connections{job="hrw-proxy",instance="a",pool="some",backend="x"}', values: 20x60 }
      - { series: 'hrw_backend_active_connections{job="hrw-proxy",instance="a",pool="some",backend="x"}', values: 100x60 }
      - { series: 'hrw_backend_away_connections{job="hrw-proxy",instance="a",pool="brief",backend="x"}', values: 0x9 90x9 0x40 }
      - { series: 'hrw_backend_active_connections{job="hrw-proxy",instance="a",pool="brief",backend="x"}', values: 100x60 }
    promql_expr_test:
      - expr: sum without (job, severity, alertstate) (count_over_time(ALERTS{alertstate="firing"}[60m])) > bool 0
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HrwConnectionsAway",pool="away"}', value: 1 }
