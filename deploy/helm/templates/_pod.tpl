{{- define "remit.pod" -}}
automountServiceAccountToken: false
# Otherwise a Service called remit-admin would set variables that begin with REMIT_ADMIN_.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  # Or each start would open Remit's private files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "remit.container" -}}
name: remit
image: {{ quote .Values.image }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}
