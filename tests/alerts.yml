# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [../docs/alerts.yml]
tests:
  - interval: 5m
    input_series:
      - {series: 'cuguard_compiles{outcome="failed"}', values: 0 2x10}
      - {series: 'cuguard_compiles{outcome="repaired"}', values: 9x11}
      - {series: 'cuguard_links{outcome="failed"}', values: 0 3x10}
      - {series: 'cuguard_findings_by_host{rule="died-in-compile",host="node7"}', values: _ 1x10}
      - {series: 'cuguard_findings_by_host{rule="locale",host="node7"}', values: 1x11}
      - {series: 'cuguard_odd_host{host="node9"}', values: 1x11}
      - {series: cuguard_unread_files, values: 4x11}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
    alert_rule_test:
      - alertname: KernelCompilesFail
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: failed}
            exp_annotations: {summary: "2 compiles failed; `cuguard report --since 1h` names the causes"}
      - alertname: KernelLinksFail
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: failed}
            exp_annotations: {summary: "3 links failed; `cuguard report --since 1h` names the causes"}
      - alertname: ProcessDiedInACompile
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, rule: died-in-compile, host: node7}
            exp_annotations: {summary: a process on node7 ended inside a compile}
      - alertname: HostHasAnotherToolkit
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, host: node9}
            exp_annotations: {summary: node9 has another CUDA release than most hosts}
      - alertname: JournalIsUnread
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "4 journal files cannot be read, and may hide failures"}
