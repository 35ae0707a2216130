# Prometheus alert rules for flagpipe. Each fires once for a fleet, which here is the
# pods of one namespace and job. If those follow several environments, add the label
# that tells them apart to each "by" and "on".
groups:
  - name: flagpipe
    rules:
      - alert: FlagsOutage
        expr: 1 - avg by (namespace, job) (flagpipe_state{flagpipe_state="valid"}) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pods of {{ $labels.job }} get no flag changes"
          description: They serve the last flags they had. Read the error in /flagz. To change a flag meanwhile, override it.

      - alert: FlagsStale
        expr: count by (namespace, job) (flagpipe_data_age_seconds > 900)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Flags are over 15 minutes old in {{ $value }} of the pods of {{ $labels.job }}"
          description: Find them with flagpipe_data_age_seconds > 900, and read the error in /flagz.

      # This also covers data that no source ever confirmed, which has no age. Each pod is
      # timed by itself, since in a large fleet some pod is always starting or reconnecting.
      - alert: FlagsNotDelivered
        expr: |
          count by (namespace, job) (
            flagpipe_state{flagpipe_state="valid"} == 0
            and max_over_time(flagpipe_state{flagpipe_state="valid"}[15m]) == 0
            and flagpipe_state{flagpipe_state="valid"} offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: "No source has delivered for 15 minutes in {{ $value }} of the pods of {{ $labels.job }}"
          description: Find them with flagpipe_state{flagpipe_state="valid"} == 0, and read the error in /flagz.

      # One TTL is an hour at most. The range bridges the moment between two fallbacks,
      # and the fleet is timed as a whole, so that a pod's age does not matter.
      - alert: FlagsFallbackProlonged
        expr: avg by (namespace, job) (max_over_time(flagpipe_fallback_active[5m])) > 0.1
        for: 75m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pods of {{ $labels.job }} are in a fallback that has outlasted one TTL"
          description: The server keeps ordering FDv1. Changes still arrive if the state is valid. Check your provider's status, and do not restart pods.

      # The median is what most pods hold. Pods that are merely a scrape behind a change
      # have moved lately, or catch up within the "for". FDv1 may spell the same flags differently.
      - alert: FlagsDiverged
        expr: |
          count by (namespace, job) (
            (changes(flagpipe_data_digest[10m]) == 0 and flagpipe_fallback_active == 0)
            and flagpipe_data_digest != on (namespace, job) group_left
              quantile by (namespace, job) (0.5, flagpipe_data_digest and flagpipe_fallback_active == 0)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Flags differ from the rest in {{ $value }} of the pods of {{ $labels.job }}"
          description: Compare flagpipe_data_digest between the pods, then the overrides and the timeline in /flagz.

      - alert: FlagsOverrideForgotten
        expr: count by (namespace, job) (flagpipe_override_count > 0)
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "An override has been in force for 4 hours in {{ $value }} of the pods of {{ $labels.job }}"
          description: Changes on the server do not reach an overridden flag. flagpipe_override_active names the keys. Make the change on the server, then lift the override.

      - alert: FlagsOverridesBroken
        expr: count by (namespace, job) (flagpipe_override_failing == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The overrides cannot be read in {{ $value }} of the pods of {{ $labels.job }}"
          description: The latest edit has not applied. Running pods keep the last good set, and new ones have none. /flagz gives the cause.

      - alert: FlagsUnparsable
        expr: count by (namespace, job) (flagpipe_unparsable_count > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The SDK cannot parse some flag or segment in {{ $value }} of the pods of {{ $labels.job }}"
          description: Each pod evaluates the last version that it could parse, if any, so pods may disagree. flagpipe_unparsable_item names the keys. Fix them at their source.

      # Only flagpipe serve has this metric.
      - alert: FlagsKeyFileBroken
        expr: count by (namespace, job) (flagpipe_key_file_failing == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The key file cannot be used in {{ $value }} of the pods of {{ $labels.job }}"
          description: The last keys stay, so a rotation has not applied, and a restart would fail. The log gives the cause. Mend the file before the old key is revoked.
