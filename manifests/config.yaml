# As shipped, this asks for nothing, so the agent changes nothing.
# The examples folder has configs to start from.
apiVersion: muster.internal/v1
