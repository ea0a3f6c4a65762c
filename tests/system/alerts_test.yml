# Each alert fires for host a, and not for the hosts that come close.
rule_files: [../../conf/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'mutuald_heartbeat_timestamp_seconds{host="a"}', values: 0x400}
      - {series: 'mutuald_heartbeat_timestamp_seconds{host="b"}', values: 0+300x400}
      - {series: 'mutuald_standby{host="a"}', values: 0x400}
      - {series: 'mutuald_standby{host="b"}', values: 0x400}
      - {series: 'mutuald_standby{host="replica"}', values: 1x400}
      - {series: 'mutuald_standby{host="promoted"}', values: 1x200 0x200}
      - {series: 'mutuald_standby{host="new"}', values: _x200 0x200}
      - {series: 'mutuald_last_success_timestamp_seconds{host="a"}', values: 0x400}
      - {series: 'mutuald_last_success_timestamp_seconds{host="b"}', values: 0x288 86400x112}
      - {series: 'mutuald_last_success_timestamp_seconds{host="replica"}', values: 0x400}
      - {series: 'mutuald_last_success_timestamp_seconds{host="promoted"}', values: 0x400}
      - {series: 'mutuald_last_success_timestamp_seconds{host="new"}', values: _x200 0x200}
      - {series: 'mutuald_last_run_outcome{host="a",outcome="refused"}', values: 1x100 0x300}
      - {series: 'mutuald_last_run_outcome{host="a",outcome="failed"}', values: 0x100 1x300}
      - {series: 'mutuald_last_run_outcome{host="replica",outcome="refused"}', values: 1x400}
      - {series: 'mutuald_retry_queue_length{host="a"}', values: 3x400}
      - {series: 'mutuald_retry_queue_length{host="b"}', values: 3x10 0x390}
      - {series: 'mutuald_drift{host="a",target="friend"}', values: 200x400}
      - {series: 'mutuald_checked{host="a",target="friend"}', values: 10000x400}
      - {series: 'mutuald_drift{host="b",target="friend"}', values: 200x400}
      - {series: 'mutuald_checked{host="b",target="friend"}', values: 1000000x400}
      - {series: 'mutuald_paused{host="a"}', values: 1x400}
      - {series: 'mutuald_paused{host="b"}', values: 1x20 0x380}
      - {series: 'mutuald_database_up{host="a"}', values: 0x400}
      - {series: 'mutuald_database_up{host="b"}', values: 0 1x399}
      - {series: 'mutuald_reload_failed{host="a"}', values: 1x400}
      - {series: 'mutuald_reload_failed{host="b"}', values: 1 0x399}
    promql_expr_test:
      - expr: count by (alertname, host) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MutualdHighDrift",host="a"}', value: 1}
      - expr: count by (alertname, host) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MutualdDatabaseUnreachable",host="a"}', value: 1}
          - {labels: '{alertname="MutualdDown",host="a"}', value: 1}
          - {labels: '{alertname="MutualdHighDrift",host="a"}', value: 1}
          - {labels: '{alertname="MutualdReloadFailed",host="a"}', value: 1}
          - {labels: '{alertname="MutualdRunRefused",host="a"}', value: 1}
      - expr: count by (alertname, host) (ALERTS{alertstate="firing"})
        eval_time: 27h
        exp_samples:
          - {labels: '{alertname="MutualdDatabaseUnreachable",host="a"}', value: 1}
          - {labels: '{alertname="MutualdDown",host="a"}', value: 1}
          - {labels: '{alertname="MutualdHighDrift",host="a"}', value: 1}
          - {labels: '{alertname="MutualdNoRecentSuccess",host="a"}', value: 1}
          - {labels: '{alertname="MutualdPaused",host="a"}', value: 1}
          - {labels: '{alertname="MutualdReloadFailed",host="a"}', value: 1}
          - {labels: '{alertname="MutualdRetriesStuck",host="a"}', value: 1}
          - {labels: '{alertname="MutualdRunFailed",host="a"}', value: 1}
  - interval: 5m
    input_series:
      - {series: 'mutuald_standby{host="a"}', values: 0x40}
      - {series: 'mutuald_standby{host="b"}', values: 0x40}
      - {series: 'mutuald_standby{host="replica"}', values: 1x40}
      - {series: 'mutuald_paused{host="a"}', values: 0x40}
      - {series: 'mutuald_paused{host="b"}', values: 1x40}
      - {series: 'mutuald_watch_state{host="a",state="held"}', values: 1x40}
      - {series: 'mutuald_watch_state{host="b",state="held"}', values: 0x40}
      - {series: 'mutuald_watch_state{host="b",state="paused"}', values: 1x40}
      - {series: 'mutuald_watch_lag_seconds{host="a"}', values: 300+300x40}
      - {series: 'mutuald_watch_lag_seconds{host="b"}', values: 300+300x40}
      - {series: 'mutuald_watch_gap{host="a"}', values: 1x40}
      - {series: 'mutuald_watch_gap{host="b"}', values: 1x20 0 1x19}
      - {series: 'mutuald_watch_gap{host="replica"}', values: 1x40}
      - {series: 'mutuald_watch_missed{host="a",target="friend"}', values: 0 2x39}
      - {series: 'mutuald_watch_missed{host="b",target="friend"}', values: 0x40}
      - {series: 'mutuald_watch_missed{host="replica",target="friend"}', values: 2x40}
    promql_expr_test:
      - expr: count by (alertname, host) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="MutualdWatchHeld",host="a"}', value: 1}
      - expr: count by (alertname, host) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="MutualdWatchBehind",host="a"}', value: 1}
          - {labels: '{alertname="MutualdWatchGap",host="a"}', value: 1}
          - {labels: '{alertname="MutualdWatchHeld",host="a"}', value: 1}
          - {labels: '{alertname="MutualdWatchMissed",host="a"}', value: 1}
