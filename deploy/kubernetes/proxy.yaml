apiVersion: v1
kind: ConfigMap
metadata:
  name: hrw-proxy
  namespace: cache
data:
  config.toml: |
    [admin]
    address = "0.0.0.0:9400"

    [process]
    workers = 2
    watch = true
    # New clients still arrive for a few seconds after SIGTERM.
    drain_delay = "5s"
    drain_timeout = "30s"

    [[listener]]
    address = "0.0.0.0:7400"
    pool = "cache"

    [pool.cache]
    # For read-through or immutable data. Data that is overwritten or deleted needs "pinned".
    mode = "bounded"
    health = { probe = "memcached" }
    # The records' own weights change with the number of pods.
    discover = [{ srv = "_memcache._tcp.memcached.cache.svc.cluster.local", weight = 1 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hrw-proxy
  namespace: cache
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: hrw-proxy }
  template:
    metadata:
      labels: { app.kubernetes.io/name: hrw-proxy }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9400"
    spec:
      # More than drain_delay, drain_timeout and five seconds together.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: hrw-proxy }
      containers:
        - name: proxy
          # Build it from deploy/docker/Dockerfile, and name your own registry here.
          image: registry.example.com/hrw-proxy:0.2.0
          ports:
            - { name: cache, containerPort: 7400 }
            - { name: admin, containerPort: 9400 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 128Mi }
            # Above limits.max_queued_bytes, which a pool with a `protocol` may fill.
            limits: { memory: 1536Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # With subPath, changes to the ConfigMap would never arrive.
            - { name: config, mountPath: /etc/hrw-proxy, readOnly: true }
      volumes:
        - name: config
          configMap: { name: hrw-proxy }
---
apiVersion: v1
kind: Service
metadata:
  name: hrw-proxy
  namespace: cache
spec:
  selector: { app.kubernetes.io/name: hrw-proxy }
  ports:
    - { name: cache, port: 7400 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hrw-proxy
  namespace: cache
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: hrw-proxy }
