version: "2"
run:
  build-tags: [chart, compat, monitoring, packages, kubelet, systemd, vm, bench, scale, chaos]
linters:
  default: none
  enable:
    - bodyclose # a leaked connection adds up in a process that never ends
    - depguard # what would make the binary large
    - durationcheck # a duration times a duration
    - errcheck # an error is handled, or dropped in plain sight
    - errorlint # wrapped errors stay matchable
    - forbidigo # pure packages have no clock, and tests do not sleep
    - govet
    - ineffassign
    - misspell
    - revive # exported names are documented
    - staticcheck
    - unconvert
    - unused
  settings:
    depguard:
      rules:
        public-packages-stand-alone:
          files: ["**/pkg/**"]
          list-mode: lax
          allow: [github.com/muster/muster/internal/sleep]
          deny:
            - {pkg: github.com/muster/muster/internal, desc: pkg is for other programs}
        the-binary-stays-small:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go/kubernetes, desc: it links every API group; use internal/cluster/kube}
            - {pkg: k8s.io/client-go/gentype, desc: it links the fake client; use internal/cluster/kube}
            - {pkg: k8s.io/client-go/informers, desc: it links every API group}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - {pattern: ^time\.(Now|Since|Until)$, msg: take the time as an argument}
        - {pattern: ^time\.Sleep$, msg: wait for a condition}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], text: take the time, path-except: "^(pkg/plan|pkg/taint|internal/(model|parse|decide))/"}
      # Inside a synctest bubble, Sleep moves a fake clock.
      - {linters: [forbidigo], text: wait for a condition, path: "^(internal|pkg)/.*_test.go"}
formatters:
  enable: [gofmt]
