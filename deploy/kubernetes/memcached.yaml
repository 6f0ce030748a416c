apiVersion: v1
kind: Namespace
metadata:
  name: cache
---
# Headless, so that the named port gives one SRV record for each pod.
apiVersion: v1
kind: Service
metadata:
  name: memcached
  namespace: cache
spec:
  clusterIP: None
  # The proxy does its own health checks, so a pod is a member whether or not it is ready.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: memcached }
  ports:
    - { name: memcache, port: 11211 }
---
# A pod keeps its name when it is replaced, and keys follow the name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: memcached
  namespace: cache
spec:
  serviceName: memcached
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: memcached }
  template:
    metadata:
      labels: { app.kubernetes.io/name: memcached }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 11211
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: memcached
          image: memcached:1.6-alpine
          args: [--memory-limit=256, --conn-limit=8192]
          ports:
            - { name: memcache, containerPort: 11211 }
          readinessProbe:
            tcpSocket: { port: memcache }
            # Longer than the proxy's slow start, so that a rolling update or a node drain empties one
            # cache at a time. Older versions of Kubernetes ignore minReadySeconds under Parallel.
            initialDelaySeconds: 45
          resources:
            requests: { cpu: 100m, memory: 384Mi }
            limits: { memory: 384Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: memcached
  namespace: cache
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: memcached }
