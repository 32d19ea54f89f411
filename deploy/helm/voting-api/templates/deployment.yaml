{{- if le (int .Values.terminationGracePeriodSeconds) 35 }}
{{- fail "terminationGracePeriodSeconds must be over 35, which is how long the service may take to drain" }}
{{- end }}
{{- $nats := .Values.nats }}
{{- $env := dict "PORT" .Values.port }}
{{- if not (hasKey .Values.secretEnv "NATS_URL") }}
{{- $_ := set $env "NATS_URL" $nats.url }}
{{- end }}
{{- range $name, $key := dict "NATS_CREDS" $nats.credsKey "NATS_NKEY" $nats.nkeyKey "NATS_CERT" $nats.certKey "NATS_KEY" $nats.keyKey "NATS_CA" $nats.caKey }}
{{- if $key }}
{{- $_ := required (printf "nats.secretName must name the Secret that holds %s" $key) $nats.secretName }}
{{- $_ := set $env $name (printf "/etc/nats/%s" $key) }}
{{- end }}
{{- end }}
{{- range $name, $value := .Values.env }}
{{- if has $name (list "NATS_PASSWORD" "NATS_TOKEN" "ITX_CLIENT_PRIVATE_KEY") }}
{{- fail (printf "%s is a secret: move it from env to secretEnv" $name) }}
{{- else if or (hasKey $env $name) (hasKey $.Values.secretEnv $name) }}
{{- fail (printf "%s is already set by port, nats or secretEnv: remove it from env" $name) }}
{{- end }}
{{- $_ := set $env $name $value }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "voting-api.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "voting-api.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "voting-api.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      automountServiceAccountToken: false
      # Service links would set variables such as NATS_PORT in the pod.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: voting-api
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          env:
            {{- range $name, $value := $env }}
            - name: {{ $name }}
              value: {{ $value | quote }}
            {{- end }}
            {{- range $name, $ref := .Values.secretEnv }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef:
                  name: {{ required (printf "secretEnv.%s needs a name" $name) $ref.name | quote }}
                  key: {{ required (printf "secretEnv.%s needs a key" $name) $ref.key | quote }}
            {{- end }}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
      {{- with $nats.secretName }}
          volumeMounts:
            - {name: nats, mountPath: /etc/nats, readOnly: true}
      volumes:
        - name: nats
          secret: {secretName: {{ . | quote }}, defaultMode: 0440}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
