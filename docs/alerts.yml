# Alert rules for the file that `cuguard report --prometheus` writes. docs/recipes.md shows the timer that they expect.
groups:
  - name: cuguard
    rules:
      - alert: KernelCompilesFail
        expr: cuguard_compiles{outcome="failed"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} compiles failed; `cuguard report --since 1h` names the causes"
      - alert: KernelLinksFail
        expr: cuguard_links{outcome="failed"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} links failed; `cuguard report --since 1h` names the causes"
      - alert: ProcessDiedInACompile
        expr: cuguard_findings_by_host{rule="died-in-compile"} > 0
        labels: {severity: critical}
        annotations:
          summary: "a process on {{ $labels.host }} ended inside a compile"
      - alert: HostHasAnotherToolkit
        expr: cuguard_odd_host > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.host }} has another CUDA release than most hosts"
      - alert: JournalIsUnread
        expr: cuguard_unread_files > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} journal files cannot be read, and may hide failures"
