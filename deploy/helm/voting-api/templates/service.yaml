apiVersion: v1
kind: Service
metadata:
  {{- include "voting-api.metadata" . | nindent 2 }}
spec:
  # It only serves metrics, which matter most while a pod is not ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "voting-api.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
