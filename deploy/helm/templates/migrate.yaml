# The only pod that gets the owner's password. It ends before the others start or are replaced.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    spec:
      {{- include "remit.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - args: [migrate]
          {{- include "remit.container" . | nindent 10 }}
          envFrom:
            - secretRef: {name: {{ quote .Values.secrets.migrate }}}
