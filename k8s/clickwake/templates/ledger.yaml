apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "clickwake.metadata" (list $ "ledger") | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}-ledger
  # Otherwise an unready pod would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "clickwake.labels" (list $ "ledger") | nindent 6 }}
  template: {{- include "clickwake.pod" (list $ "ledger") | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: keys}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.ledger.keys.size }}}}
        {{- with .Values.ledger.keys.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
