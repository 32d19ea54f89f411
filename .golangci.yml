version: "2"

run:
  tests: true
  timeout: 15m
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - mirror
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        library:
          files: ["$all", "!${config-path}/voting/**", "!${config-path}/lfx/**", "!${config-path}/cmd/**", "!${config-path}/bench/**"]
          deny:
            - pkg: github.com/ratchet/ratchet/voting
              desc: the library knows nothing of the services built on it
            - pkg: github.com/ratchet/ratchet/lfx
              desc: the library knows nothing of LFX
        programs:
          files: ["${config-path}/voting/**", "${config-path}/lfx/**", "${config-path}/examples/**", "${config-path}/cmd/**", "!$test"]
          deny:
            - pkg: github.com/ratchet/ratchet/internal
              desc: a program uses the public API alone
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: file-length-limit
          arguments: [{ max: 400 }]
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
  exclusions:
    presets: [std-error-handling] # Close, Flush and printing

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ratchet/ratchet]
