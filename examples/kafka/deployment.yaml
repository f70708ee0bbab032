# Two consumers of one group. Set the image, the brokers and the bucket. The service account needs a role that may
# write to the bucket, and the secret is made with:
#
#   kubectl create secret generic orders-to-s3 --from-literal kafka-password=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: orders-to-s3
data:
  config.json: |
    {
      "bootstrap.servers": "kafka.example.com:9093",
      "security.protocol": "SASL_SSL",
      "sasl.mechanism": "SCRAM-SHA-512",
      "sasl.username": "sink",
      "sasl.password": "${env:KAFKA_PASSWORD}",
      "topics": "orders",
      "group.id": "orders-to-s3",
      "errors.tolerance": "all",
      "s3_bucket_name": "my-data-lake",
      "s3_bucket_path": "topics",
      "s3_bucket_region": "eu-west-1",
      "s3_path_format": "${STREAM_NAME}/dt=${TIME:yyyy-MM-dd}/",
      "format": {"format_type": "Parquet", "compression_codec": "ZSTD"},
      "rotate_interval_ms": 300000
    }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: orders-to-s3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders-to-s3
spec:
  replicas: 2
  selector:
    matchLabels:
      app: orders-to-s3
  template:
    metadata:
      labels:
        app: orders-to-s3
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: orders-to-s3
      # A consumer stores its open files before it exits.
      terminationGracePeriodSeconds: 120
      containers:
        - name: sink
          image: registry.example.com/destination-s3:0.1.0
          args: [consume, --config, /config/config.json, --listen, ":8080", --output, json]
          env:
            - name: KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: orders-to-s3, key: kafka-password}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          # memory_limit_mb is half of the container's limit, unless the config sets it.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: spill, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: orders-to-s3}
        # Rows wait here when many files are open.
        - name: spill
          emptyDir: {sizeLimit: 5Gi}
