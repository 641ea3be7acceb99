apiVersion: v1
kind: Service
metadata: {{- include "clickwake.metadata" (list $ "api") | nindent 2 }}
spec:
  selector: {{- include "clickwake.labels" (list $ "api") | nindent 4 }}
  ports: [{name: http, port: 8080}]
---
apiVersion: v1
kind: Service
metadata: {{- include "clickwake.metadata" (list $ "triton") | nindent 2 }}
spec:
  # The name gives each ready pod's address, and clients take those in turn, request by request.
  clusterIP: None
  selector: {{- include "clickwake.labels" (list $ "triton") | nindent 4 }}
  ports: [{name: grpc, port: 8001}]
---
apiVersion: v1
kind: Service
metadata: {{- include "clickwake.metadata" (list $ "ledger") | nindent 2 }}
spec:
  # The writer is unready while the chain is down, yet erasures must go on.
  publishNotReadyAddresses: true
  selector: {{- include "clickwake.labels" (list $ "ledger") | nindent 4 }}
  ports: [{name: http, port: 8080}]
---
apiVersion: v1
kind: Service
metadata: {{- include "clickwake.metadata" (list $ "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  # Each port is listed only for the pods that have one of its name.
  selector: {{- include "clickwake.labels" (list $ "") | nindent 4 }}
  ports:
    - {name: monitor, port: 9100, targetPort: monitor}
    - {name: monitor-api, port: 9101, targetPort: monitor-api}
    - {name: triton-metrics, port: 8002, targetPort: triton-metrics}
