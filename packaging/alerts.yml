# Prometheus alert rules for Wharfie. Add this file to `rule_files`, and scrape every node in a job named `wharfie`.
# `wharfie status` names the same troubles, with their remedies.
#
# Each node reports the whole database's queues and quotas, so those rules take the maximum over nodes.
# If one Prometheus watches several installations, add the label that tells them apart to each `by`.
groups:
  - name: wharfie-nodes
    rules:
      - alert: WharfieDown
        expr: up{job="wharfie"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Check that the server runs, and that the scrape has its metrics token.
      - alert: WharfieNodeLost
        expr: max(wharfie_nodes{state="lost"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A node has gone silent without stopping
          description: "`wharfie nodes list` shows which. Other nodes take over its jobs."
      - alert: WharfieDatabaseAway
        expr: wharfie_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database"
          description: The node keeps trying, and goes on by itself once it can.
      - alert: WharfieDatabaseFull
        expr: wharfie_database_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The database has no room left
          description: New work is refused. Free or add space on its disk, or delete finished jobs.
      - alert: WharfieCommitsSlow
        expr: histogram_quantile(0.9, rate(wharfie_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Commits are slow on {{ $labels.instance }}"
          description: Every accepted job waits for one. Look at the database's disk and at the network to it.
      - alert: WharfieDiskLow
        expr: wharfie_disk_free_bytes < clamp_max(0.1 * wharfie_disk_size_bytes, 10 * 2^30)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left"
          description: Add space, shorten queues' retention, or delete dead letters.
      - alert: WharfieMemoryLow
        expr: wharfie_memory_free_bytes < 0.1 * wharfie_memory_size_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of memory left"
          description: Give it more, or lower its --memory-budget.
      - alert: WharfieRequestsFailing
        expr: >-
          sum by (instance) (rate(wharfie_http_requests_total{status="5xx"}[5m]))
          / sum by (instance) (rate(wharfie_http_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests"
          description: The label `route` tells which, and the log why.
      - alert: WharfieSignInsFailing
        expr: sum(rate(wharfie_sign_in_failures_total[5m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Requests keep coming with tokens that are not valid
          description: "`wharfie tokens failures` shows from where."
      - alert: WharfieBridgeUnhealthy
        expr: wharfie_bridge_parts{state="unhealthy"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Bridge {{ $labels.bridge }} is unhealthy on {{ $labels.instance }}"
          description: "`wharfie bridges list` says why."

  - name: wharfie-work
    rules:
      - alert: WharfieQueueLate
        expr: max by (namespace, queue) (wharfie_queue_oldest_ready_seconds unless wharfie_queue_paused == 1) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A job in {{ $labels.namespace }}/{{ $labels.queue }} has waited {{ $value | humanizeDuration }}"
          description: "`wharfie jobs list --state ready` tells what it waits for."
      - alert: WharfieJobsDying
        expr: sum by (namespace, queue) (increase(wharfie_jobs_ended_total{outcome="dead"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.queue }} has new dead letters"
          description: "`wharfie jobs list --state dead` shows their errors."
      - alert: WharfieAttemptsFailing
        expr: >-
          sum by (namespace, worker) (rate(wharfie_attempts_total{outcome=~"failed|fatal"}[10m]))
          / sum by (namespace, worker) (rate(wharfie_attempts_total[10m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.worker }} fails {{ $value | humanizePercentage }} of its attempts"
          description: "`wharfie logs` shows why. After a deploy, `wharfie workers rollback` goes back."
      - alert: WharfieHookRefusing
        expr: sum by (namespace, worker, hook) (rate(wharfie_hook_refusals_total[5m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Hook {{ $labels.namespace }}/{{ $labels.worker }}/{{ $labels.hook }} keeps refusing requests"
          description: Its sender may have another secret. `wharfie hooks events` gives the reasons.
      - alert: WharfieQuotaNearlyReached
        expr: max by (namespace, quota) (wharfie_quota_used / wharfie_quota_ceiling) >= 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.namespace }} is at {{ $value | humanizePercentage }} of its {{ $labels.quota }} quota"
          description: At the ceiling its new work is refused. `wharfie namespaces set` raises it.
