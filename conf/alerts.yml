# Prometheus alert rules for mutuald. They assume a nightly schedule: change 26h to suit another.
groups:
  - name: mutuald
    rules:
      - alert: MutualdDown
        expr: time() - mutuald_heartbeat_timestamp_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: The daemon has stopped writing its metrics. See systemctl status mutuald.

      # A host that was installed or promoted in the last 26 hours has not had its night yet.
      - alert: MutualdNoRecentSuccess
        expr: >
          time() - mutuald_last_success_timestamp_seconds > 26 * 3600
          and max_over_time(mutuald_standby[26h]) == 0
          and mutuald_standby offset 26h == 0
        labels: {severity: critical}
        annotations:
          summary: No full run has ended well for over a day. See mutualctl status.

      - alert: MutualdRunRefused
        expr: mutuald_last_run_outcome{outcome="refused"} == 1 and ignoring (outcome) mutuald_standby == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The last run was refused. Read why in mutualctl status before forcing it.

      - alert: MutualdRunFailed
        expr: mutuald_last_run_outcome{outcome="failed"} == 1 and ignoring (outcome) mutuald_standby == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The last run failed and has not been made up. See mutualctl status.

      - alert: MutualdRetriesStuck
        expr: mutuald_retry_queue_length > 0 and mutuald_standby == 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Retries have not cleared the drift that a run left. See mutuald history.

      - alert: MutualdHighDrift
        expr: mutuald_drift > 100 and mutuald_drift > 0.01 * mutuald_checked and ignoring (target) mutuald_standby == 0
        labels: {severity: warning}
        annotations:
          summary: Over 1% of {{ $labels.target }} was wrong. The application is losing writes.

      - alert: MutualdPaused
        expr: mutuald_paused == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: Unattended runs are still paused. Use mutualctl resume.

      - alert: MutualdDatabaseUnreachable
        expr: mutuald_database_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The daemon cannot reach its database. Use mutuald doctor.

      - alert: MutualdReloadFailed
        expr: mutuald_reload_failed == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The configuration on disk was rejected, and a restart may fail. Use mutuald doctor.

      - alert: MutualdWatchHeld
        expr: mutuald_watch_state{state="held"} == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            The watch met more drift than its limits allow, and has stopped writing. Read why in
            mutualctl status. It goes on by itself once the tables are right.

      - alert: MutualdWatchBehind
        expr: mutuald_watch_lag_seconds > 60 and mutuald_paused == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The watch is not keeping up with the binary log. See mutualctl status.

      - alert: MutualdWatchGap
        expr: mutuald_watch_gap == 1 and mutuald_standby == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The watch keeps missing changes, or no full run covers them. See mutualctl status.

      - alert: MutualdWatchMissed
        expr: mutuald_watch_missed > 0 and ignoring (target) mutuald_standby == 0
        labels: {severity: warning}
        annotations:
          summary: >-
            A full run found drift in {{ $labels.target }} that the watch should have seen. Read the
            run's notes in mutuald history.
