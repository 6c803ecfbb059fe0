# NOT RUN: this manifest has been tried on no cluster and on no NPU.
#
# It needs the Ascend device plugin and container runtime, the image of deploy/Dockerfile, two volume claims
# (`models` and `ascend-runs`), and a key:
#   kubectl create secret generic qwen3 --from-literal=api-key=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qwen3
spec:
  replicas: 1
  # A new pod cannot start while the old one holds the chips.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: qwen3}
  template:
    metadata:
      labels: {app: qwen3}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: server
          image: ascend-serve
          imagePullPolicy: IfNotPresent
          # No --restart: after a hang, ascend saves the evidence and exits 1, and the kubelet restarts it.
          # A `command` would replace the entry point, which sets up CANN.
          args: [ascend, serve, --recipe, qwen3-32b-w8a8, --host, 0.0.0.0, --verbose, --, --shutdown-timeout, "30"]
          env:
            - name: VLLM_API_KEY
              valueFrom: &key
                secretKeyRef: {name: qwen3, key: api-key}
            # For ascend probe.
            - name: OPENAI_API_KEY
              valueFrom: *key
          ports:
            - {name: http, containerPort: 8000}
          resources:
            limits:
              # For a 310P: huawei.com/Ascend310P. The plugin of Huawei Cloud's CCE names them
              # huawei.com/ascend-1980 and huawei.com/ascend-310.
              huawei.com/Ascend910: 4
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
          # /health stays green on a hung engine. This leaves ascend's own watchdog the time to save evidence.
          livenessProbe:
            exec:
              command: [ascend, probe, --url, "http://127.0.0.1:8000", --timeout, 45s]
            timeoutSeconds: 55
            periodSeconds: 60
            failureThreshold: 5
          volumeMounts:
            - {name: models, mountPath: /root/.cache}
            - {name: runs, mountPath: /var/lib/ascend}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models}
        - name: runs
          persistentVolumeClaim: {claimName: ascend-runs}
        - name: shared-memory
          emptyDir: {medium: Memory}
---
apiVersion: v1
kind: Service
metadata:
  name: qwen3
spec:
  selector: {app: qwen3}
  ports:
    - {name: http, port: 8000, targetPort: http}
