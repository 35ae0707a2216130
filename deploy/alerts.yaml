# Prometheus alert rules for flagpipe. Each fires once for each environment of a fleet, which
# here is the pods of one namespace and job. flagpipe serve labels the series of each named
# environment. In a Go program, give otelmetrics.Register the attribute flagpipe.environment.
groups:
  - name: flagpipe
    rules:
      - alert: FlagsOutage
        expr: 1 - avg by (namespace, job, flagpipe_environment) (flagpipe_state{flagpipe_state="valid"}) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }} get no flag changes"
          description: They serve the last flags they had. Read the error in /flagz. To change a flag meanwhile, override it.
          runbook: docs/runbook.md#flagsoutage

      - alert: FlagsStale
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_data_age_seconds > 900)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Flags are over 15 minutes old in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Find them with flagpipe_data_age_seconds > 900, and read the error in /flagz.
          runbook: docs/runbook.md#flagsstale

      # This also covers data that no source ever confirmed, which has no age. Each pod is
      # timed by itself, since in a large fleet some pod is always starting or reconnecting.
      - alert: FlagsNotDelivered
        expr: |
          count by (namespace, job, flagpipe_environment) (
            flagpipe_state{flagpipe_state="valid"} == 0
            and max_over_time(flagpipe_state{flagpipe_state="valid"}[15m]) == 0
            and flagpipe_state{flagpipe_state="valid"} offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: "No source has delivered for 15 minutes in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Find them with flagpipe_state{flagpipe_state="valid"} == 0, and read the error in /flagz.
          runbook: docs/runbook.md#flagsnotdelivered

      # One TTL is an hour at most. The range bridges the moment between two fallbacks,
      # and the fleet is timed as a whole, so that a pod's age does not matter.
      - alert: FlagsFallbackProlonged
        expr: avg by (namespace, job, flagpipe_environment) (max_over_time(flagpipe_fallback_active[5m])) > 0.1
        for: 75m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }} are in a fallback that has outlasted one TTL"
          description: The server keeps ordering FDv1. Changes still arrive if the state is valid. Check your provider's status, and do not restart pods.
          runbook: docs/runbook.md#flagsfallbackprolonged

      # The median is what most pods hold. Pods that are merely a scrape behind a change
      # have moved lately, or catch up within the "for". FDv1 may spell the same flags differently.
      - alert: FlagsDiverged
        expr: |
          count by (namespace, job, flagpipe_environment) (
            (changes(flagpipe_data_digest[10m]) == 0 and flagpipe_fallback_active == 0)
            and flagpipe_data_digest != on (namespace, job, flagpipe_environment) group_left
              quantile by (namespace, job, flagpipe_environment) (0.5, flagpipe_data_digest and flagpipe_fallback_active == 0)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Flags differ from the rest in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Compare flagpipe_data_digest between the pods, then the overrides and the timeline in /flagz.
          runbook: docs/runbook.md#flagsdiverged

      - alert: FlagsOverrideForgotten
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_items_overridden > 0)
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "An override has been in force for 4 hours in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Changes on the server do not reach an overridden flag. flagpipe_override_active names the keys. Make the change on the server, then lift the override.
          runbook: docs/runbook.md#flagsoverrideforgotten

      - alert: FlagsOverridesBroken
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_override_failing == 1 or flagpipe_relay_overrides_ignored > 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The overrides file has a mistake in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: The latest edit has not applied, an entry is refused, or a file is named after no environment. The last good set stays, and a new pod with none kept is not ready. /flagz gives the cause.
          runbook: docs/runbook.md#flagsoverridesbroken

      - alert: FlagsUnparsable
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_items_unparsable > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The SDK cannot parse some flag or segment in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Each pod evaluates the last version that it could parse, if any, so pods may disagree. flagpipe_unparsable_item names the keys. Fix them at their source.
          runbook: docs/runbook.md#flagsunparsable

      - alert: FlagsKeyRefused
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_key_refused == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The new SDK key is refused in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Flags still arrive with the key before it, and a restart may not have that key. Correct the new key before the old one is revoked.
          runbook: docs/runbook.md#flagskeyrefused

      - alert: FlagsCacheFailing
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_cache_failing == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cache cannot be written in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: A restart in an outage would have older flags, or none. /flagz gives the cause.
          runbook: docs/runbook.md#flagscachefailing

      - alert: FlagsStoreFailing
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_store_failing == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The persistent store cannot be written by {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Whatever reads flags from the store may get old ones. /flagz gives the cause.
          runbook: docs/runbook.md#flagsstorefailing

      # A rejected change is sent again at each reconnection, so the count keeps rising until
      # someone acts. One rejection leaves the range before the "for" is up.
      - alert: FlagsRejected
        expr: count by (namespace, job, flagpipe_environment) (increase(flagpipe_rejections_total[5m]) > 0)
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "Flag changes are being rejected in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: The server's data is malformed, or a stage refuses it, so the pods keep the flags they had. The timeline in /flagz gives the reason.
          runbook: docs/runbook.md#flagsrejected

      # Only flagpipe serve has the metrics of the rules from here on. A client counts for 2 minutes
      # after it was refused, so one refusal is over before the "for" is up. The hour is for a lifting.
      - alert: FlagsOverrideUnreached
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_relay_refused_clients > 0 and max_over_time(flagpipe_items_overridden[1h]) > 0)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "An override has not reached every client of {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: These pods refuse some clients, most likely for holding newer flags, so those get no override, and no lifting. /flagz names them.
          runbook: docs/runbook.md#flagsoverrideunreached

      - alert: FlagsRelayGone
        expr: count by (namespace, job) (last_over_time(flagpipe_relay_streams[6h])) unless count by (namespace, job) (flagpipe_relay_streams)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.job }} answers"
          description: Its clients keep the flags they had, and new ones have none. The other alerts have resolved only for lack of metrics.
          runbook: docs/runbook.md#flagsrelaygone

      - alert: FlagsEnvironmentFailing
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_relay_environment_failing == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An environment cannot start in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Its clients get 503. The other environments are served. /flagz gives the cause.
          runbook: docs/runbook.md#flagsenvironmentfailing

      - alert: FlagsBigSegments
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_relay_big_segments > 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Big segments are not synced by {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: flagpipe does not write their members to Redis, so SDKs find none. /flagz names them.
          runbook: docs/runbook.md#flagsbigsegments

      - alert: FlagsEventsDropped
        expr: count by (namespace, job, flagpipe_environment) (increase(flagpipe_relay_events_dropped_total[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Events are being dropped in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: Flags are not affected, but experiments and usage data are incomplete. The log line "events not forwarded" gives the cause.
          runbook: docs/runbook.md#flagseventsdropped

      - alert: FlagsKeyFileBroken
        expr: count by (namespace, job, flagpipe_environment) (flagpipe_key_file_failing == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The key file cannot be used in {{ $value }} of the pods of {{ $labels.job }}{{ with $labels.flagpipe_environment }} ({{ . }}){{ end }}"
          description: The last keys stay, so a rotation has not applied, and a restart would fail. The log gives the cause. Mend the file before the old key is revoked.
          runbook: docs/runbook.md#flagskeyfilebroken
