# Prometheus rules for varve. docs/operations.md gives each alarm's cause and command.
# The ages suit Ethereum, where a block is final after about 13 minutes. Scale them to your chain.
groups:
  - name: varve
    rules:
      - alert: VarveDown
        expr: up{job="varve"} == 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} does not answer." }
      - alert: VarveStageFailed
        expr: varve_stage_state{state="failed"} == 1
        labels: { severity: page }
        annotations: { summary: "The {{ $labels.stage }} of chain {{ $labels.chain }} has failed." }
      - alert: VarveOutage
        expr: varve_reachable == 0 or varve_report_ok == 0 or varve_stage_state{state="waiting"} == 1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "A service that chain {{ $labels.chain }} needs is away." }
      - alert: VarveHeadStale
        expr: min by (chain) (varve_head_age_seconds) > 300
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Chain {{ $labels.chain }} has had no block for {{ $value | humanizeDuration }}." }
      - alert: VarveFinalityStalled
        expr: min by (chain) (varve_safe_age_seconds) - min by (chain) (varve_head_age_seconds) > 3600
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "Finality on chain {{ $labels.chain }} trails by {{ $value | humanizeDuration }}." }
      - alert: VarveLakeBehind
        expr: min by (chain) (varve_lake_age_seconds) - min by (chain) (varve_safe_age_seconds) > 1800
        for: 15m
        labels: { severity: page }
        annotations: { summary: "The lake trails chain {{ $labels.chain }} by {{ $value | humanizeDuration }}." }
      - alert: VarveRetentionNear
        expr: min by (chain, group) (varve_retention_headroom_seconds) < 86400
        for: 5m
        labels: { severity: page }
        annotations:
          { summary: "Kafka will soon delete what the {{ $labels.group }} of chain {{ $labels.chain }} has not read." }
      - alert: VarveDeepReorg
        expr: max by (chain) (varve_reorg_depth_blocks) > 6
        labels: { severity: ticket }
        annotations: { summary: "Chain {{ $labels.chain }} had a reorg {{ $value }} blocks deep." }
      - alert: VarveProofsFailing
        expr: increase(varve_failed_proofs_total[15m]) > 3
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.endpoint }} sends blocks that fail their proofs." }
      - alert: VarveRequestsFailing
        expr: >-
          sum by (chain, endpoint) (rate(varve_rpc_requests_total{outcome!="ok"}[10m]))
          / sum by (chain, endpoint) (rate(varve_rpc_requests_total[10m])) > 0.2
        for: 10m
        labels: { severity: ticket }
        annotations:
          { summary: "{{ $labels.endpoint }} fails or refuses {{ $value | humanizePercentage }} of requests." }
      - alert: VarvePartitionsFailed
        expr: max by (chain) (varve_partitions{status="failed"}) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $value }} partitions of chain {{ $labels.chain }} have failed." }
      - alert: VarveUndecodedLogs
        expr: max by (chain, contract) (varve_undecoded_logs) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.contract }} emits logs that its ABI does not decode." }
      - alert: VarveNeedsMending
        expr: max by (chain) (varve_problems) > 0
        for: 30m
        labels: { severity: ticket }
        annotations: { summary: "varve status --check fails for chain {{ $labels.chain }}." }
