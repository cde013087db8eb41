# yaml-language-server: $schema=muster.schema.json
#
# A node-problem-detector custom plugin, run from its own file.
apiVersion: muster.internal/v1
npdPlugins: [npd-plugin.json]
checks:
  # A plugin only reports a condition. This check turns it into a taint.
  - name: clock
    nodeCondition: ClockProblem
    taint: example.com/clock:NoSchedule
    maxNodes: 3
