apiVersion: muster.internal/v1
labels:
  example.com/cpus: ${cpu-count}
