# promtool test rules deploy/alerts_test.yaml
# A value lasts a minute, and "1x9" is ten of them.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: an outage fires once for the fleet, and ends with it
    interval: 1m
    input_series:
      - {series: 'flagpipe_state{job="shop", pod="a", flagpipe_state="valid"}', values: 1x9 0x29 1x9}
      - {series: 'flagpipe_state{job="shop", pod="b", flagpipe_state="valid"}', values: 1x9 0x29 1x9}
      - {series: 'flagpipe_state{job="shop", pod="c", flagpipe_state="valid"}', values: 1x9 0x29 1x9}
      - {series: 'flagpipe_state{job="shop", pod="d", flagpipe_state="valid"}', values: 1x49}
      - {series: 'flagpipe_state{job="search", pod="a", flagpipe_state="valid"}', values: 1x49}
    alert_rule_test:
      - {alertname: FlagsOutage, eval_time: 19m}
      - alertname: FlagsOutage
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: 75% of the pods of shop get no flag changes
              description: They serve the last flags they had. Read the error in /flagz. To change a flag meanwhile, override it.
              runbook: docs/runbook.md#flagsoutage
      - {alertname: FlagsNotDelivered, eval_time: 23m}
      - alertname: FlagsNotDelivered
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: No source has delivered for 15 minutes in 3 of the pods of shop
              description: Find them with flagpipe_state{flagpipe_state="valid"} == 0, and read the error in /flagz.
              runbook: docs/runbook.md#flagsnotdelivered
      - {alertname: FlagsOutage, eval_time: 40m}
      - {alertname: FlagsNotDelivered, eval_time: 40m}

  - name: pods that start, reconnect or go away in turn are no outage
    interval: 1m
    input_series:
      - {series: 'flagpipe_state{job="shop", pod="a", flagpipe_state="valid"}', values: 0x9 stale}
      - {series: 'flagpipe_state{job="shop", pod="b", flagpipe_state="valid"}', values: _x8 0x9 1x20}
      - {series: 'flagpipe_state{job="shop", pod="c", flagpipe_state="valid"}', values: 1x15 0x11 1x11}
      - {series: 'flagpipe_state{job="shop", pod="d", flagpipe_state="valid"}', values: 1x39}
      - {series: 'flagpipe_state{job="shop", pod="e", flagpipe_state="valid"}', values: 1x39}
    alert_rule_test:
      - {alertname: FlagsNotDelivered, eval_time: 9m}
      - {alertname: FlagsNotDelivered, eval_time: 16m}
      - {alertname: FlagsNotDelivered, eval_time: 18m}
      - {alertname: FlagsNotDelivered, eval_time: 27m}
      - {alertname: FlagsOutage, eval_time: 18m}

  - name: stale data, beside a quiet stream that confirms every 3 minutes
    interval: 1m
    input_series:
      - {series: 'flagpipe_data_age_seconds{job="shop", pod="a"}', values: 0+60x29}
      - {series: 'flagpipe_data_age_seconds{job="shop", pod="b"}', values: 0+60x29}
      - {series: 'flagpipe_data_age_seconds{job="shop", pod="c"}', values: 180x29}
    alert_rule_test:
      - {alertname: FlagsStale, eval_time: 20m}
      - alertname: FlagsStale
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: Flags are over 15 minutes old in 2 of the pods of shop
              description: Find them with flagpipe_data_age_seconds > 900, and read the error in /flagz.
              runbook: docs/runbook.md#flagsstale

  - name: one whole TTL in a new pod is ordinary
    interval: 1m
    input_series:
      - {series: 'flagpipe_fallback_active{job="shop", pod="a"}', values: 1x60 0x120}
    alert_rule_test:
      - {alertname: FlagsFallbackProlonged, eval_time: 60m}
      - {alertname: FlagsFallbackProlonged, eval_time: 64m}
      - {alertname: FlagsFallbackProlonged, eval_time: 75m}
      - {alertname: FlagsFallbackProlonged, eval_time: 120m}

  - name: a second fallback fires after 75 minutes in an old pod, despite the recovery between them
    interval: 1m
    input_series:
      - {series: 'flagpipe_fallback_active{job="shop", pod="a"}', values: 0x179 1x56 0 1x59}
    alert_rule_test:
      - {alertname: FlagsFallbackProlonged, eval_time: 254m}
      - alertname: FlagsFallbackProlonged
        eval_time: 255m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: 100% of the pods of shop are in a fallback that has outlasted one TTL
              description: &FlagsFallbackProlonged The server keeps ordering FDv1. Changes still arrive if the state is valid. Check your provider's status, and do not restart pods.
              runbook: docs/runbook.md#flagsfallbackprolonged

  - name: and as soon in pods that are replaced meanwhile
    interval: 1m
    input_series:
      - {series: 'flagpipe_fallback_active{job="shop", pod="a"}', values: 1x39 stale}
      - {series: 'flagpipe_fallback_active{job="shop", pod="b"}', values: _x40 1x59}
    alert_rule_test:
      - {alertname: FlagsFallbackProlonged, eval_time: 74m}
      - alertname: FlagsFallbackProlonged
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: 100% of the pods of shop are in a fallback that has outlasted one TTL
              description: *FlagsFallbackProlonged
              runbook: docs/runbook.md#flagsfallbackprolonged

  - name: a pod that missed a change, beside one in a fallback
    interval: 1m
    input_series:
      - {series: 'flagpipe_data_digest{job="shop", pod="a"}', values: 281474976710001x9 281474976710002x39}
      - {series: 'flagpipe_data_digest{job="shop", pod="b"}', values: 281474976710001x9 281474976710002x39}
      - {series: 'flagpipe_data_digest{job="shop", pod="c"}', values: 281474976710001x49}
      - {series: 'flagpipe_data_digest{job="shop", pod="d"}', values: 7x49}
      - {series: 'flagpipe_fallback_active{job="shop", pod="a"}', values: 0x49}
      - {series: 'flagpipe_fallback_active{job="shop", pod="b"}', values: 0x49}
      - {series: 'flagpipe_fallback_active{job="shop", pod="c"}', values: 0x49}
      - {series: 'flagpipe_fallback_active{job="shop", pod="d"}', values: 1x49}
    alert_rule_test:
      - {alertname: FlagsDiverged, eval_time: 19m}
      - alertname: FlagsDiverged
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: Flags differ from the rest in 1 of the pods of shop
              description: Compare flagpipe_data_digest between the pods, then the overrides and the timeline in /flagz.
              runbook: docs/runbook.md#flagsdiverged
    promql_expr_test:
      - expr: flagpipe_data_digest != on (namespace, job) group_left quantile by (namespace, job) (0.5, flagpipe_data_digest)
        eval_time: 0m
        exp_samples:
          - {labels: 'flagpipe_data_digest{job="shop", pod="d"}', value: 7}

  - name: flags that change between any two scrapes have not diverged
    interval: 1m
    input_series:
      - {series: 'flagpipe_data_digest{job="shop", pod="a"}', values: 1+3x39}
      - {series: 'flagpipe_data_digest{job="shop", pod="b"}', values: 2+3x39}
      - {series: 'flagpipe_data_digest{job="shop", pod="c"}', values: 3+3x39}
      - {series: 'flagpipe_fallback_active{job="shop", pod="a"}', values: 0x39}
      - {series: 'flagpipe_fallback_active{job="shop", pod="b"}', values: 0x39}
      - {series: 'flagpipe_fallback_active{job="shop", pod="c"}', values: 0x39}
    alert_rule_test:
      - {alertname: FlagsDiverged, eval_time: 30m}

  - name: overrides and unparsable items
    interval: 1m
    input_series:
      - {series: 'flagpipe_items_overridden{job="shop", pod="a"}', values: 2x250 0}
      - {series: 'flagpipe_items_overridden{job="shop", pod="b"}', values: 2x250 0}
      - {series: 'flagpipe_items_overridden{job="shop", pod="c"}', values: 0x251}
      - {series: 'flagpipe_override_failing{job="shop", pod="a"}', values: 0x9 1x9 0}
      - {series: 'flagpipe_override_failing{job="shop", pod="b"}', values: 0x20}
      - {series: 'flagpipe_items_unparsable{job="shop", pod="a"}', values: 0x9 5x9}
      - {series: 'flagpipe_items_unparsable{job="shop", pod="b"}', values: 0x19}
    alert_rule_test:
      - {alertname: FlagsOverrideForgotten, eval_time: 239m}
      - alertname: FlagsOverrideForgotten
        eval_time: 240m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: An override has been in force for 4 hours in 2 of the pods of shop
              description: Changes on the server do not reach an overridden flag. flagpipe_override_active names the keys. Make the change on the server, then lift the override.
              runbook: docs/runbook.md#flagsoverrideforgotten
      - {alertname: FlagsOverrideForgotten, eval_time: 251m}
      - {alertname: FlagsOverridesBroken, eval_time: 11m}
      - alertname: FlagsOverridesBroken
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: The overrides file has a mistake in 1 of the pods of shop
              description: The latest edit has not applied, an entry is refused, or a file is named after no environment. The last good set stays, and a new pod with none kept is not ready. /flagz gives the cause.
              runbook: docs/runbook.md#flagsoverridesbroken
      - {alertname: FlagsUnparsable, eval_time: 14m}
      - alertname: FlagsUnparsable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: The SDK cannot parse some flag or segment in 1 of the pods of shop
              description: Each pod evaluates the last version that it could parse, if any, so pods may disagree. flagpipe_unparsable_item names the keys. Fix them at their source.
              runbook: docs/runbook.md#flagsunparsable

  - name: a key file that stays bad, beside one that was mended
    interval: 1m
    input_series:
      - {series: 'flagpipe_key_file_failing{job="shop", pod="a"}', values: 1x9}
      - {series: 'flagpipe_key_file_failing{job="shop", pod="b"}', values: 1 0x8}
    alert_rule_test:
      - {alertname: FlagsKeyFileBroken, eval_time: 4m}
      - alertname: FlagsKeyFileBroken
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: The key file cannot be used in 1 of the pods of shop
              description: The last keys stay, so a rotation has not applied, and a restart would fail. The log gives the cause. Mend the file before the old key is revoked.
              runbook: docs/runbook.md#flagskeyfilebroken

  - name: an outage of one environment fires for it alone, however many are healthy
    interval: 1m
    input_series:
      - {series: 'flagpipe_state{job="relay", pod="a", flagpipe_environment="prod", flagpipe_state="valid"}', values: 0x19}
      - {series: 'flagpipe_state{job="relay", pod="a", flagpipe_environment="staging", flagpipe_state="valid"}', values: 1x19}
      - {series: 'flagpipe_state{job="relay", pod="a", flagpipe_environment="test", flagpipe_state="valid"}', values: 1x19}
    alert_rule_test:
      - alertname: FlagsOutage
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: critical}
            exp_annotations:
              summary: 100% of the pods of relay (prod) get no flag changes
              description: They serve the last flags they had. Read the error in /flagz. To change a flag meanwhile, override it.
              runbook: docs/runbook.md#flagsoutage

  - name: environments have different flags, and only pods of one environment are compared
    interval: 1m
    input_series:
      - {series: 'flagpipe_data_digest{job="relay", pod="a", flagpipe_environment="prod"}', values: 1x29}
      - {series: 'flagpipe_data_digest{job="relay", pod="b", flagpipe_environment="prod"}', values: 1x29}
      - {series: 'flagpipe_data_digest{job="relay", pod="c", flagpipe_environment="prod"}', values: 2x29}
      - {series: 'flagpipe_data_digest{job="relay", pod="a", flagpipe_environment="test"}', values: 3x29}
      - {series: 'flagpipe_data_digest{job="relay", pod="b", flagpipe_environment="test"}', values: 3x29}
      - {series: 'flagpipe_fallback_active{job="relay", pod="a", flagpipe_environment="prod"}', values: 0x29}
      - {series: 'flagpipe_fallback_active{job="relay", pod="b", flagpipe_environment="prod"}', values: 0x29}
      - {series: 'flagpipe_fallback_active{job="relay", pod="c", flagpipe_environment="prod"}', values: 0x29}
      - {series: 'flagpipe_fallback_active{job="relay", pod="a", flagpipe_environment="test"}', values: 0x29}
      - {series: 'flagpipe_fallback_active{job="relay", pod="b", flagpipe_environment="test"}', values: 0x29}
    alert_rule_test:
      - alertname: FlagsDiverged
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: warning}
            exp_annotations:
              summary: Flags differ from the rest in 1 of the pods of relay (prod)
              description: Compare flagpipe_data_digest between the pods, then the overrides and the timeline in /flagz.
              runbook: docs/runbook.md#flagsdiverged

  - name: a refused key and a failing store, beside ones that were mended
    interval: 1m
    input_series:
      - {series: 'flagpipe_key_refused{job="relay", pod="a", flagpipe_environment="prod"}', values: 1x9}
      - {series: 'flagpipe_key_refused{job="relay", pod="a", flagpipe_environment="test"}', values: 1 1 0x7}
      - {series: 'flagpipe_store_failing{job="relay", pod="a", flagpipe_environment="prod"}', values: 1x9}
      - {series: 'flagpipe_store_failing{job="relay", pod="a", flagpipe_environment="test"}', values: 1 1 0x7}
    alert_rule_test:
      - {alertname: FlagsKeyRefused, eval_time: 4m}
      - alertname: FlagsKeyRefused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: warning}
            exp_annotations:
              summary: The new SDK key is refused in 1 of the pods of relay (prod)
              description: Flags still arrive with the key before it, and a restart may not have that key. Correct the new key before the old one is revoked.
              runbook: docs/runbook.md#flagskeyrefused
      - {alertname: FlagsStoreFailing, eval_time: 4m}
      - alertname: FlagsStoreFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: warning}
            exp_annotations:
              summary: The persistent store cannot be written by 1 of the pods of relay (prod)
              description: Whatever reads flags from the store may get old ones. /flagz gives the cause.
              runbook: docs/runbook.md#flagsstorefailing

  - name: rejections and dropped events fire if they go on, and not for one alone
    interval: 1m
    input_series:
      - {series: 'flagpipe_rejections_total{job="relay", pod="a", flagpipe_environment="prod"}', values: 0+1x15 15x15}
      - {series: 'flagpipe_rejections_total{job="relay", pod="a", flagpipe_environment="test"}', values: 0 1x30}
      - {series: 'flagpipe_relay_events_dropped_total{job="relay", pod="a", flagpipe_environment="prod"}', values: 0+1x15 15x15}
      - {series: 'flagpipe_relay_events_dropped_total{job="relay", pod="a", flagpipe_environment="test"}', values: 0 1x30}
    alert_rule_test:
      - {alertname: FlagsRejected, eval_time: 6m}
      - alertname: FlagsRejected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: warning}
            exp_annotations:
              summary: Flag changes are being rejected in 1 of the pods of relay (prod)
              description: The server's data is malformed, or a stage refuses it, so the pods keep the flags they had. The timeline in /flagz gives the reason.
              runbook: docs/runbook.md#flagsrejected
      - {alertname: FlagsRejected, eval_time: 21m}
      - {alertname: FlagsEventsDropped, eval_time: 10m}
      - alertname: FlagsEventsDropped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: warning}
            exp_annotations:
              summary: Events are being dropped in 1 of the pods of relay (prod)
              description: Flags are not affected, but experiments and usage data are incomplete. The log line "events not forwarded" gives the cause.
              runbook: docs/runbook.md#flagseventsdropped
      - {alertname: FlagsEventsDropped, eval_time: 21m}

  - name: clients that stay refused under an override, beside one refusal and an environment with no override
    interval: 1m
    input_series:
      - {series: 'flagpipe_relay_refused_clients{job="relay", pod="a", flagpipe_environment="prod"}', values: 0 4x8 0}
      - {series: 'flagpipe_items_overridden{job="relay", pod="a", flagpipe_environment="prod"}', values: 1x10}
      - {series: 'flagpipe_relay_refused_clients{job="relay", pod="a", flagpipe_environment="once"}', values: 0 1 1 1 0x6}
      - {series: 'flagpipe_items_overridden{job="relay", pod="a", flagpipe_environment="once"}', values: 1x10}
      - {series: 'flagpipe_relay_refused_clients{job="relay", pod="a", flagpipe_environment="test"}', values: 4x10}
      - {series: 'flagpipe_items_overridden{job="relay", pod="a", flagpipe_environment="test"}', values: 0x10}
    alert_rule_test:
      - {alertname: FlagsOverrideUnreached, eval_time: 3m}
      - alertname: FlagsOverrideUnreached
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: critical}
            exp_annotations:
              summary: An override has not reached every client of 1 of the pods of relay (prod)
              description: These pods refuse some clients, most likely for holding newer flags, so those get no override, and no lifting. /flagz names them.
              runbook: docs/runbook.md#flagsoverrideunreached
      - {alertname: FlagsOverrideUnreached, eval_time: 10m}

  - name: an overrides file that no environment reads
    interval: 1m
    input_series:
      - {series: 'flagpipe_relay_overrides_ignored{job="relay", pod="a"}', values: 0 1x5}
    alert_rule_test:
      - alertname: FlagsOverridesBroken
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: relay, severity: warning}
            exp_annotations:
              summary: The overrides file has a mistake in 1 of the pods of relay
              description: The latest edit has not applied, an entry is refused, or a file is named after no environment. The last good set stays, and a new pod with none kept is not ready. /flagz gives the cause.
              runbook: docs/runbook.md#flagsoverridesbroken

  - name: clients that are refused just as an override is lifted
    interval: 1m
    input_series:
      - {series: 'flagpipe_relay_refused_clients{job="relay", pod="a"}', values: 0 4x8}
      - {series: 'flagpipe_items_overridden{job="relay", pod="a"}', values: 1 0x8}
    alert_rule_test:
      - alertname: FlagsOverrideUnreached
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: relay, severity: critical}
            exp_annotations:
              summary: An override has not reached every client of 1 of the pods of relay
              description: These pods refuse some clients, most likely for holding newer flags, so those get no override, and no lifting. /flagz names them.
              runbook: docs/runbook.md#flagsoverrideunreached

  - name: the runbook's count of the pods that have an edit of the overrides
    interval: 1m
    input_series:
      - {series: 'flagpipe_override_digest{pod="a", flagpipe_environment="prod"}', values: "281474976710655"}
      - {series: 'flagpipe_override_digest{pod="b", flagpipe_environment="prod"}', values: "281474976710655"}
      - {series: 'flagpipe_override_digest{pod="c", flagpipe_environment="prod"}', values: "0"}
    promql_expr_test:
      - expr: count_values by (flagpipe_environment) ("digest", flagpipe_override_digest)
        eval_time: 0m
        exp_samples:
          - {labels: '{flagpipe_environment="prod", digest="281474976710655"}', value: 2}
          - {labels: '{flagpipe_environment="prod", digest="0"}', value: 1}

  - name: every replica of one relay dies, while another relay only replaces its pods
    interval: 1m
    input_series:
      - {series: 'flagpipe_relay_streams{job="relay", pod="a"}', values: 9x5 stale}
      - {series: 'flagpipe_relay_streams{job="relay", pod="b"}', values: 9x10 stale}
      - {series: 'flagpipe_relay_streams{job="rolling", pod="old"}', values: 9x5 stale}
      - {series: 'flagpipe_relay_streams{job="rolling", pod="new"}', values: _x6 9x200}
    alert_rule_test:
      - {alertname: FlagsRelayGone, eval_time: 12m}
      - alertname: FlagsRelayGone
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: relay, severity: critical}
            exp_annotations:
              summary: No replica of relay answers
              description: Its clients keep the flags they had, and new ones have none. The other alerts have resolved only for lack of metrics.
              runbook: docs/runbook.md#flagsrelaygone
      - alertname: FlagsRelayGone
        eval_time: 3h
        exp_alerts:
          - exp_labels: {job: relay, severity: critical}
            exp_annotations:
              summary: No replica of relay answers
              description: Its clients keep the flags they had, and new ones have none. The other alerts have resolved only for lack of metrics.
              runbook: docs/runbook.md#flagsrelaygone

  - name: a cache, an environment and a big segment that need attention
    interval: 1m
    input_series:
      - {series: 'flagpipe_cache_failing{job="relay", pod="a", flagpipe_environment="prod"}', values: 1x9}
      - {series: 'flagpipe_cache_failing{job="relay", pod="a", flagpipe_environment="test"}', values: 1 1 0x7}
      - {series: 'flagpipe_relay_environment_failing{job="relay", pod="a", flagpipe_environment="new"}', values: 1x9}
      - {series: 'flagpipe_relay_big_segments{job="relay", pod="a", flagpipe_environment="prod"}', values: 2x9}
      - {series: 'flagpipe_relay_big_segments{job="relay", pod="a", flagpipe_environment="test"}', values: 0x9}
    alert_rule_test:
      - alertname: FlagsCacheFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: warning}
            exp_annotations:
              summary: The cache cannot be written in 1 of the pods of relay (prod)
              description: A restart in an outage would have older flags, or none. /flagz gives the cause.
              runbook: docs/runbook.md#flagscachefailing
      - alertname: FlagsEnvironmentFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: new, severity: critical}
            exp_annotations:
              summary: An environment cannot start in 1 of the pods of relay (new)
              description: Its clients get 503. The other environments are served. /flagz gives the cause.
              runbook: docs/runbook.md#flagsenvironmentfailing
      - alertname: FlagsBigSegments
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: relay, flagpipe_environment: prod, severity: warning}
            exp_annotations:
              summary: Big segments are not synced by 1 of the pods of relay (prod)
              description: flagpipe does not write their members to Redis, so SDKs find none. /flagz names them.
              runbook: docs/runbook.md#flagsbigsegments
