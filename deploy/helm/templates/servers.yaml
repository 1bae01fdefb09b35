{{- $gateway := dict "port" 8470 "ready" "/readyz" "urls" (list "--public-url" .Values.gatewayUrl "--admin-url" .Values.adminUrl) }}
{{- $admin := dict "port" 8471 "ready" "/healthz" "urls" (list "--public-url" .Values.adminUrl "--gateway-url" .Values.gatewayUrl) }}
{{- range $part, $it := dict "gateway" $gateway "admin" $admin }}
{{- $name := printf "%s-%s" $.Release.Name $part }}
{{- $labels := dict "app.kubernetes.io/name" "remit" "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" $part | toJson }}
{{- $own := get $.Values $part }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  selector: {{ $labels }}
  ports: [{name: http, port: {{ $it.port }}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $own.replicas }}
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "remit.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: 40
      containers:
        - args: {{ concat (list "serve" $part "--host" "0.0.0.0" "--port" (toString $it.port)) $it.urls | toJson }}
          {{- include "remit.container" $ | nindent 10 }}
          ports: [{name: http, containerPort: {{ $it.port }}}]
          envFrom:
            - secretRef: {name: {{ quote $.Values.secrets.runtime }}}
            {{- if eq $part "admin" }}
            - secretRef: {name: {{ quote $.Values.secrets.admin }}}
            {{- end }}
          env:
            # A volume's top folder belongs to root.
            - {name: REMIT_HOME, value: /var/lib/remit/home}
            - {name: REMIT_PROXIES, value: {{ join "," $.Values.proxies | quote }}}
            {{- range $variable, $value := $.Values.env }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 3, failureThreshold: 50}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: {{ $it.ready }}, port: http}, periodSeconds: 3, timeoutSeconds: 3}
          resources: {{ toJson $own.resources }}
          volumeMounts: [{name: data, mountPath: /var/lib/remit}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote $.Values.storage.size }}}}
{{- end }}
