name: hrw-proxy

x-memcached: &memcached
  image: memcached:1.6-alpine
  command: [memcached, --memory-limit=64]
  restart: unless-stopped

services:
  proxy:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    ports: ["127.0.0.1:7400:7400", "127.0.0.1:9400:9400"]
    # The directory, because a mounted file goes stale when an editor replaces it.
    volumes: ["./proxy:/etc/hrw-proxy:ro"]
    depends_on: [cache-a, cache-b, cache-c]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    restart: unless-stopped

  cache-a: *memcached
  cache-b: *memcached
  cache-c:
    <<: *memcached
    command: [memcached, --memory-limit=128]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro"]
    restart: unless-stopped
