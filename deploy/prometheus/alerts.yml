# The rules take one job to be one set of replicas.
groups:
  - name: hrw-proxy
    rules:
      - alert: HrwProxyDown
        expr: up{job="hrw-proxy"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: HrwPoolDown
        expr: sum by (job, instance, pool) (hrw_backend_up) == 0 or hrw_pool_backends == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no healthy backend in {{ $labels.pool }}."

      - alert: HrwBackendDown
        expr: min by (job, pool, backend) (hrw_backend_up + hrw_backend_draining) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} in {{ $labels.pool }} is down for at least one replica."

      - alert: HrwClientsRefused
        expr: |
          sum by (job, reason) (
            rate(hrw_rejected_connections_total{reason=~"no_backend|home_down|home_draining|home_full|local_error"}[2m])
          ) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Clients with a valid key are being refused ({{ $labels.reason }})."

      - alert: HrwBadHeaders
        expr: |
          sum by (job, listener) (
            rate(hrw_rejected_connections_total{reason=~"key_too_long|empty_key|header_timeout|bad_proxy_header|bad_client_hello"}[5m])
          ) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Clients of {{ $labels.listener }} send no valid header. The log says what they resemble."

      - alert: HrwReplicasDisagree
        expr: |
          count by (job, pool) (
            count_values by (job, pool) ("fingerprint", hrw_pool_membership_fingerprint)
          ) > 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Replicas have different members in {{ $labels.pool }}, so some keys have two homes."

      # Replicas that rightly reach the same caches by other addresses, as through NAT, are told apart by
      # a `network` label on their scrape targets. Each is then compared with its own kind.
      - alert: HrwReplicaAddressesDiffer
        expr: |
          count by (job, pool, network) (
            count_values by (job, pool, network) ("fingerprint", hrw_pool_address_fingerprint and hrw_pool_pinned == 1)
          ) > 1
          unless on (job, pool)
          count by (job, pool) (count_values by (job, pool) ("fingerprint", hrw_pool_membership_fingerprint)) > 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Replicas have a backend of {{ $labels.pool }} at different addresses, so pinned keys may be on two servers."

      - alert: HrwReplicaModesDiffer
        expr: min by (job, pool) (hrw_pool_pinned) < max by (job, pool) (hrw_pool_pinned)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Only some replicas pin {{ $labels.pool }}, so the others may write its keys away from home."

      - alert: HrwOverflowHigh
        expr: |
          sum by (job, pool) (rate(hrw_backend_connections_total{placed="overflow"}[5m]))
            / sum by (job, pool) (rate(hrw_backend_connections_total[5m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of new connections in {{ $labels.pool }} overflow. The status page shows the hottest keys."

      - alert: HrwConnectionsAway
        expr: |
          (sum by (job, pool) (hrw_backend_away_connections) >= 10)
            / sum by (job, pool) (hrw_backend_active_connections) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the connections in {{ $labels.pool }} are away from home, at caches that may lack their data."

      # Traffic is keys in a pool with a protocol, and otherwise bytes. A nearly idle backend is left alone.
      - alert: HrwBackendOverShare
        expr: |
          (
            sum by (job, pool, backend) (rate(hrw_backend_sent_keys_total[2m])) > 100
            or
            sum by (job, pool, backend) (rate(hrw_backend_bytes_total[2m])) > 20000
              unless on (job, pool) hrw_backend_sent_keys_total
          )
          / on (job, pool) group_left () (
            sum by (job, pool) (rate(hrw_backend_sent_keys_total[2m])) or sum by (job, pool) (rate(hrw_backend_bytes_total[2m]))
          )
          / (avg by (job, pool, backend) (hrw_backend_traffic_share) > 0) > 1.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.backend }} in {{ $labels.pool }} has {{ $value | printf "%.1f" }} times its share of traffic. The status page shows the hottest keys.'

      # The median, so that one replica with a busy host does not blame every backend.
      - alert: HrwBackendSlow
        expr: |
          quantile by (job, pool, backend) (0.5, hrw_backend_slowest_answer_seconds) > 0.1
          and on (job, pool, backend) max_over_time(hrw_backend_up[2m]) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} in {{ $labels.pool }} has taken over 100 ms to answer at least once a minute."

      - alert: HrwBackendErrors
        expr: |
          sum by (job, pool, backend) (rate(hrw_backend_errors_total[2m])) > 0.1
          and on (job, pool, backend) max_over_time(hrw_backend_up[2m]) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Connects, probes or connections to {{ $labels.backend }} in {{ $labels.pool }} keep failing, though it counts as up."

      - alert: HrwRequestsFailing
        expr: |
          sum by (job, pool) (rate(hrw_pool_failed_requests_total[2m]))
            / sum by (job, pool) (rate(hrw_pool_requested_keys_total[2m])) > 0.01
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Over 1% of the requests in {{ $labels.pool }} get no reply from a backend."

      - alert: HrwHitRatioFalling
        expr: |
          sum by (job, pool) (rate(hrw_pool_lookups_total{result="hit"}[5m]))
            / (sum by (job, pool) (rate(hrw_pool_lookups_total[5m])) > 100)
          < 0.8 * sum by (job, pool) (rate(hrw_pool_lookups_total{result="hit"}[1h] offset 15m))
            / sum by (job, pool) (rate(hrw_pool_lookups_total[1h] offset 15m))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The hit ratio in {{ $labels.pool }} has fallen by over a fifth, to {{ $value | humanizePercentage }}."

      - alert: HrwConnectionsNearLimit
        expr: hrw_open_connections / hrw_max_connections > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is past 80% of its connection limit."

      - alert: HrwLocalShortage
        expr: rate(hrw_local_errors_total{operation=~"accept|connect"}[2m]) > 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is short of descriptors, ports or memory."

      - alert: HrwReloadRefused
        expr: hrw_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its configuration file, and may not start again."

      - alert: HrwDnsFailing
        expr: rate(hrw_dns_failures_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot resolve a name, and is using its last good answer."
