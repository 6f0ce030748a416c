global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hrw-proxy
    static_configs:
      - targets: ["proxy:9400"]
