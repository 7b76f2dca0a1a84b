# Alert rules for gpuwho's metrics. They assume that the scrape job is named gpuwho.
groups:
  - name: gpuwho
    rules:
      - alert: GpuFailed
        expr: gpuwho_gpu_health{health="failed"} == 1
        labels: {severity: critical}
        annotations: {summary: "GPU {{ $labels.gpu }} has failed. Run gpuwho doctor."}
      - alert: GpuSuspect
        expr: gpuwho_gpu_health{health="suspect"} == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} is suspect. Run gpuwho doctor."}
      - alert: GpuHealthUnknown
        expr: gpuwho_gpu_health{health="unknown"} == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} cannot be checked."}
      - alert: GpuMissing
        expr: gpuwho_gpus < max_over_time(gpuwho_gpus[1d])
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A GPU has gone, which leaves {{ $value }}."}
      # Some faults name no GPU, or one that has no driver and so no health.
      - alert: GpuMachineFault
        expr: >
          gpuwho_finding{severity="critical"}
          unless on (instance, gpu) gpuwho_gpu_health{health="failed"} == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "gpuwho reports {{ $labels.code }}."}
      - alert: GpuJobStuck
        expr: gpuwho_gpu_progress{verdict="stuck"} == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The job on GPU {{ $labels.gpu }} is stuck. Run gpuwho why."}
      - alert: GpuHeldIdle
        expr: >
          gpuwho_gpu_idle_seconds > 3 * 3600
          and on (instance, gpu) gpuwho_finding{code=~"idle-holder|allocated-unused"}
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} is held, and has been idle for hours."}
      - alert: GpuwhoDown
        expr: up{job="gpuwho"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "gpuwho does not answer, so no GPU is being watched."}
