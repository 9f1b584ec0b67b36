{{/*
These templates serve the charts whose pods answer admission requests. Most take a webhook, which is a
dict of these:

  root         The scope of the Deployment that serves it.
  service      The name of its Service and of its configuration, which also starts that of its Secret.
  port         The port of its pods.
  certificate  The value webhook.certificate. Without an existingSecret, the pods keep their own.
*/}}

{{/* Gives the Service, and what the pods need to keep their own certificate. */}}
{{- define "superpod.v1.webhookObjects" -}}
{{- $given := .certificate }}
{{- if and $given.existingSecret (not $given.caBundle) (not $given.annotations) }}
{{- fail "webhook.certificate.existingSecret needs caBundle, or annotations for a tool that sets it" }}
{{- else if and $given.caBundle (not $given.existingSecret) }}
{{- fail "webhook.certificate.caBundle needs existingSecret" }}
{{- else if and $given.caBundle (not (contains "-----BEGIN CERTIFICATE-----" $given.caBundle)) }}
{{- fail "webhook.certificate.caBundle must be the PEM text itself, not base64 or a path: use --set-file" }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  namespace: {{ .root.Release.Namespace | quote }}
  {{- include "superpod.v1.metadataNamed" (list .root .service) | nindent 2 }}
spec:
  ports:
    - {name: https, port: 443, targetPort: https}
  selector:
    {{- include "superpod.v1.selector" .root | nindent 4 }}
{{- if not $given.existingSecret }}
{{- $name := printf "%s-certificate" .service }}
{{- $metadata := include "superpod.v1.metadataNamed" (list .root $name) }}
---
# The webhook fills it in. RBAC could not limit it to creating only this Secret.
apiVersion: v1
kind: Secret
metadata:
  namespace: {{ .root.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ .root.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ .root.Release.Namespace | quote }}
  {{- $metadata | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list .root "Role" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ .service }}]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $metadata | nindent 2 }}
{{ include "superpod.v1.roleGrant" (list .root "ClusterRole" $name) }}
{{- end }}
{{- end }}

{{/* Gives the policy that limits the pods to the caBundle, if they keep their own certificate. */}}
{{- define "superpod.v1.caBundlePolicy" -}}
{{- if not .certificate.existingSecret -}}
{{ include "superpod.v1.webhookPolicy" (list .root "admissionregistration.k8s.io" "mutatingwebhookconfigurations") }}
    - expression: >-
        object.webhooks.map(entry, entry.name) == oldObject.webhooks.map(entry, entry.name) &&
        object.webhooks.all(entry, oldObject.webhooks.all(old, old.name != entry.name || (
          entry.clientConfig.?service == old.clientConfig.?service &&
          entry.clientConfig.?url == old.clientConfig.?url &&
          [dyn(entry), dyn(old)].all(fields, fields.all(key,
            key == 'clientConfig' || dyn(entry)[?key] == dyn(old)[?key])))))
      message: the webhook may change only caBundle
      reason: Forbidden
{{- end }}
{{- end }}

{{/* Gives a policy, from a list of the webhook's scope, an API group and a resource. More validations may follow. */}}
{{- define "superpod.v1.webhookPolicy" -}}
{{- $scope := index . 0 }}
{{- $account := include "superpod.v1.name" $scope }}
{{- $name := printf "%s-%s" $account (index . 2) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "superpod.v1.metadataNamed" (list $scope $name) | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "superpod.v1.metadataNamed" (list $scope $name) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ index . 1 | quote }}]
        apiVersions: ["*"]
        resources: [{{ index . 2 }}]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-webhook
      expression: >-
        request.userInfo.username ==
        'system:serviceaccount:{{ $scope.Release.Namespace }}:{{ $account }}'
  validations:
    # The API server has already recorded this write in these two fields.
    - expression: >-
        [dyn(object.metadata), dyn(oldObject.metadata)].all(fields, fields.all(key,
          key in ['generation', 'managedFields'] ||
          dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key]))
      message: the webhook may not change metadata
      reason: Forbidden
{{- end }}

{{/* Gives the MutatingWebhookConfiguration up to its entries, which the caller adds. */}}
{{- define "superpod.v1.webhookConfiguration" -}}
{{- $annotations := deepCopy (.certificate.annotations | default dict) }}
{{- if not .certificate.existingSecret }}
{{- $secret := printf "%s/%s-certificate" .root.Release.Namespace .service }}
{{- $_ := set $annotations "matrix.openfuyao.cn/certificate-secret" $secret }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "superpod.v1.metadataNamed" (list .root .service) | nindent 2 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/*
Gives the fields that start an entry, from a list of the webhook, the entry's name, its domain and its
path. Under one name for both kinds of certificate, Helm 4 would refuse to replace a caBundle that the
pods have set.
*/}}
{{- define "superpod.v1.webhookEntry" -}}
{{- $webhook := index . 0 }}
{{- $service := dict "name" $webhook.service "namespace" $webhook.root.Release.Namespace "path" (index . 3) }}
{{- $client := dict "service" $service }}
{{- with $webhook.certificate.caBundle }}{{ $_ := set $client "caBundle" (b64enc .) }}{{ end -}}
name: {{ index . 1 }}.{{ if not $webhook.certificate.existingSecret }}self-signed.{{ end }}{{ index . 2 }}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig: {{ toJson $client }}
{{- end }}

{{/* Gives the container's variables, as items of a list. */}}
{{- define "superpod.v1.webhookVariables" -}}
- {name: WEBHOOK_SERVICE, value: {{ .service }}}
- {name: WEBHOOK_LISTEN, value: ":{{ .port }}"}
{{- if .certificate.existingSecret }}
- {name: TLS_CERT_FILE, value: /tls/tls.crt}
- {name: TLS_KEY_FILE, value: /tls/tls.key}
{{- end }}
{{- end }}

{{/* Gives the container's other fields. */}}
{{- define "superpod.v1.webhookContainer" -}}
# Calls still arrive until the Service has dropped this pod.
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- if .certificate.existingSecret }}
volumeMounts:
  - {name: tls, mountPath: /tls, readOnly: true}
{{- end }}
{{- end }}

{{/* Gives the pod's volumes. The pod needs an fsGroup to read them. */}}
{{- define "superpod.v1.webhookVolumes" -}}
{{- with .certificate.existingSecret -}}
volumes:
  - name: tls
    secret:
      secretName: {{ toJson . }}
      defaultMode: 288
{{- end }}
{{- end }}
