{{/* Takes (list $ TEXT), and limits each metric that the text names to this release. */}}
{{- define "clickwake.scoped" -}}
{{- $ := first . }}
{{- $own := printf "${1}{namespace='%s',job='%s-metrics',${2}}" $.Release.Namespace $.Release.Name }}
{{- regexReplaceAll `\b((?:clickwake|nv|process)_\w+)(?:\{([^}]*)\})?` (last .) $own }}
{{- end }}
